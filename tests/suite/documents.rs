//! Formats keep all that is not prose, whatever a translator does to the prose.

use std::{fs, process::Command};

use fastrand::Rng;
use pulldown_cmark::Event;
use shadelate::document::{Document, Format, MAX_NESTING};
use tempfile::TempDir;

use crate::{Suite, add, support::assert_contains};

pub fn add(suite: &mut Suite) {
    add!(suite.test:
        an_idle_translator_changes_nothing,
        html_keeps_its_markup,
        markdown_keeps_its_markup,
        subtitles_keep_their_timings,
        paragraphs_are_joined,
        output_stays_text,
        faults_name_their_line,
    );
    add!(suite.test: empty_entries_are_filled_and_marked);
    match Command::new("msgfmt").arg("--version").output() {
        Ok(_) => add!(suite.test: msgfmt_accepts_the_catalogue),
        Err(_) => suite.ignore("documents::msgfmt_accepts_the_catalogue", "gettext is not installed"),
    }
}

fn shouted(source: &str, format: Format) -> String {
    Document::parse(source.into(), format).unwrap().rewrite(str::to_uppercase)
}

fn an_idle_translator_changes_nothing() {
    let common =
        ["word", "Two words. ", " ", "\n", "\r\n", "\n\n", "é🥖", "&amp;", "\t", "<b>", "</b>", "\\", "\u{fffc}", "-"];
    let formats: [(Format, &[&str]); 6] = [
        (Format::Text, &[]),
        (Format::Paragraphs, &["1. "]),
        (
            Format::Html,
            &[
                "<p>",
                "</p>",
                "<br>",
                "<img alt=x title='a b'>",
                "<code>",
                "</code>",
                "<!-- c -->",
                "<i translate=no>",
                "</i>",
                "< ",
            ],
        ),
        (
            Format::Markdown,
            &["*", "**", "_", "`", "[", "]", "](u)", "![", "> ", "# ", "|", "|-|\n", "[word]: u\n", "[]", "~~", "  \n"],
        ),
        (Format::Subtitles, &["\n\n1\n00:00:01,000 --> 00:00:02,000\n", "{\\an8}"]),
        (Format::Po, &[]),
    ];
    let mut random = Rng::with_seed(9);
    for (format, own) in formats {
        let (bits, mut parsed) = ([&common[..], own].concat(), 0);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..25)).map(|_| bits[random.usize(..bits.len())]).collect();
            let source = match format {
                Format::Subtitles => format!("1\n00:00:01,000 --> 00:00:02,000\n{text}"),
                Format::Po => format!("msgid {:?}\nmsgstr \"\"\n", text.replace('\u{fffc}', "")),
                _ => text,
            };
            let Ok(document) = Document::parse(source.clone(), format) else { continue };
            parsed += 1;
            assert_eq!(document.rewrite(str::to_owned), source);
            // No other translator may break it either.
            Document::parse(document.rewrite(|word| word.replace("word", "<mot>*\"")), format).unwrap();
        }
        assert!(parsed > 300, "{format:?}: {parsed}");
    }
}

fn html_keeps_its_markup() {
    let cases = [
        (
            "<!doctype html><title>a &amp; b</title>\n<p class=x>\n  one <b>two <i>three</i></b>\n</p>",
            "<!doctype html><title>A &amp; B</title>\n<p class=x>\n  ONE <b>TWO <i>THREE</i></b>\n</p>",
        ),
        (
            "<p>see <img src=a alt='it' title=so> here<br>now<!-- c -->",
            "<p>SEE <img src=a alt='IT' title=\"SO\"> HERE<br>NOW<!-- c -->",
        ),
        ("<a href=x title=\"go\"><i class=icon></i> home</a>", "<a href=x title=\"GO\"><i class=icon></i> HOME</a>"),
        (
            "run <code>a <b>b</b></code> or <span translate=no>c</span>.",
            "RUN <code>a <b>b</b></code> OR <span translate=no>c</span>.",
        ),
        (
            "<script>a<b>c</script><style>p{}</style><p translate=\"no\">d<p>e",
            "<script>a<b>c</script><style>p{}</style><p translate=\"no\">d<p>E",
        ),
        ("<meta charset=latin1><li>a<li>b", "<meta charset=utf-8><li>A<li>B"),
    ];
    for (source, expected) in cases {
        assert_eq!(shouted(source, Format::Html), expected);
    }
}

fn markdown_keeps_its_markup() {
    let cases = [
        (
            "---\ntitle: a\n---\n# b *c*\n\n> d\n> e `f`\n\n    g\n",
            "---\ntitle: a\n---\n# B *C*\n\n> D\n> E `f`\n\n    g\n",
        ),
        (
            "| a | b \\| c |\n|---|:-:|\n| [d](e \"f\") | ![g](h) |\n",
            "| A | B \\| C |\n|---|:-:|\n| [D](e \"f\") | ![G](h) |\n",
        ),
        ("- [x] see [docs] or <kbd>q</kbd>\n\n[docs]: u\n", "- [x] SEE [DOCS][docs] OR <kbd>q</kbd>\n\n[docs]: u\n"),
    ];
    for (source, expected) in cases {
        assert_eq!(shouted(source, Format::Markdown), expected);
    }
}

fn subtitles_keep_their_timings() {
    let srt = "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>one two</i>\r\n\r\n2\r\n00:00:02,100 --> 00:00:03,000\r\n{\\an8}three\r\nfour.\r\n";
    assert_eq!(shouted(srt, Format::Subtitles), srt.to_uppercase().replace("I>", "i>").replace("AN8", "an8"));
    let vtt = "WEBVTT\n\nNOTE keep\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Bob>a &amp; <b>b</b> c\n";
    assert_eq!(
        shouted(vtt, Format::Subtitles),
        "WEBVTT\n\nNOTE keep\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Bob>A &amp; <b>B</b> C\n"
    );
}

fn paragraphs_are_joined() {
    assert_eq!(shouted("  a\n  b\n---\n- c\n  d\n- e\n\nf", Format::Paragraphs), "  A B\n---\n- C D\n- E\n\nF");
}

const CATALOGUE: &str = r#"msgid ""
msgstr ""
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=2; plural=n > 1;\n"

msgid "done"
msgstr "fait"

#: a.c:1
#| msgid "old"
msgctxt "menu"
msgid "say "
"\"it\"\t!"
msgstr ""

#, c-format
msgid "a dog"
msgid_plural "dogs"
msgstr[0] ""
msgstr[1] ""

#~ msgid "gone"
#~ msgstr ""
"#;

fn empty_entries_are_filled_and_marked() {
    let changes = [
        ("CHARSET", "UTF-8"),
        ("#| msgid", "#, fuzzy\n#| msgid"),
        ("!\"\nmsgstr \"\"", "!\"\nmsgstr \"SAY \\\"IT\\\"\\t!\""),
        ("#, c-format", "#, fuzzy, c-format"),
        ("[0] \"\"", "[0] \"A DOG\""),
        ("[1] \"\"", "[1] \"DOGS\""),
    ];
    assert_eq!(
        shouted(CATALOGUE, Format::Po),
        changes.iter().fold(CATALOGUE.to_owned(), |text, (old, new)| text.replace(old, new))
    );
}

fn msgfmt_accepts_the_catalogue() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.po"), shouted(CATALOGUE, Format::Po)).unwrap();
    let done =
        Command::new("msgfmt").args(["--check", "--use-fuzzy", "a.po"]).current_dir(folder.path()).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

fn output_stays_text() {
    let hostile = |source: &str, format| {
        Document::parse(source.into(), format).unwrap().rewrite(|_| "1. <a>\"*[x]*\" -->".into())
    };
    assert_eq!(
        hostile("<p title='a'>b", Format::Html),
        "<p title='1. &lt;a&gt;&quot;*[x]*&quot; --&gt;'>1. &lt;a&gt;\"*[x]*\" --&gt;"
    );
    assert_eq!(hostile("a", Format::Markdown), "1\\. \\<a>\"\\*\\[x\\]\\*\" -->");
    assert_eq!(hostile("1\n00:00:01,000 --> 00:00:02,000\na", Format::Subtitles).matches("-->").count(), 1);
}

fn faults_name_their_line() {
    let cases = [
        ("a\n\n<p class=\"x>b", Format::Html, "line 3: the file ends inside a tag"),
        (&format!("\n{}", "<div>".repeat(MAX_NESTING + 1)), Format::Html, "line 2: elements are nested"),
        (&">".repeat(100_000), Format::Markdown, "line 1: elements are nested"),
        (
            "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:03 -> 00:04\nb",
            Format::Subtitles,
            "line 5: a cue has no timing",
        ),
        ("msgid \"a\"\nmsgstr \"b\n", Format::Po, "line 2: a string in quotes"),
        ("msgid \"a\"\nmsgid \"b\"\n", Format::Po, "line 2: this is out of place"),
    ];
    for (source, format, message) in cases {
        assert_contains(&Document::parse(source.into(), format).unwrap_err().to_string(), message);
    }
}

/// Each example of CommonMark's specification has the same elements after its words are changed.
pub fn commonmark_keeps_its_structure(specification: &str) {
    let between_tags = regex::Regex::new(">[^<]*").unwrap();
    let structure = |markdown: &str| {
        let mut html = String::new();
        let events =
            pulldown_cmark::Parser::new(markdown).filter(|event| !matches!(event, Event::Text(_) | Event::SoftBreak));
        pulldown_cmark::html::push_html(&mut html, events);
        // The text of an HTML block is prose too.
        between_tags.replace_all(&html, ">").into_owned()
    };
    let fence = "`".repeat(32) + " example\n";
    let examples = specification
        .split(&fence)
        .skip(1)
        .map(|example| example.split_inclusive('\n').take_while(|line| *line != ".\n"));
    let examples: Vec<String> = examples.map(|lines| lines.collect::<String>().replace('→', "\t")).collect();
    let change = |word: &str| if word.contains(char::is_alphabetic) { format!("z{word}q") } else { word.to_owned() };
    let changed = examples
        .iter()
        .map(|example| (example, Document::parse(example.clone(), Format::Markdown).unwrap().rewrite(change)));
    let broken: Vec<_> = changed.filter(|(example, changed)| structure(example) != structure(changed)).collect();
    assert!(examples.len() > 600 && broken.is_empty(), "{} of {}: {broken:#?}", broken.len(), examples.len());
}
