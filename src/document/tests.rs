//! What depends on a translation's languages, or shows only in how prose is cut up.

use super::*;

fn shouted(source: &str, format: Format, to: &str) -> String {
    let purpose = Purpose { from: Some("en".into()), to: Some(to.into()), raw: false };
    Document::parse(source.into(), format).unwrap().rewrite_for(&purpose, str::to_uppercase)
}

/// What a model would be given, with a slash between the parts that it is given apart.
fn parts(source: &str, format: Format) -> String {
    let mut layout = Layout::new(&Document::parse(source.into(), format).unwrap(), &Purpose::default()).unwrap();
    let texts: Vec<String> = std::iter::from_fn(|| Some(layout.next_segment()?.prose.text)).collect();
    let parts = texts.iter().flat_map(|text| text.split('\n')).filter(|part| part.contains(char::is_alphabetic));
    parts.map(str::trim).collect::<Vec<_>>().join("/").replace(crate::prose::OBJECT, "_")
}

#[test]
fn neighbours_are_not_one_sentence() {
    let cases = [
        ("<a>Home</a>\n<a>about us</a> · <a>Help</a>", "Home/about us/Help"),
        ("<span>Name</span><span>Price</span> of <b>Inbox</b><i>4</i>", "Name/Price of Inbox"),
        ("Tags: <a>house</a> <a>door</a>", "Tags:/house/door"),
        ("© Acme <a>Privacy</a> <a>Terms</a>", "© Acme Privacy/Terms"),
        ("an <a>American</a> <a>Indian</a> word", "an American Indian word"),
        ("<span>T</span><span>he </span><span>door</span> <b>is</b> open", "The door is open"),
        ("<img> It is 2<sup>10</sup> <img> bytes<sup>1</sup>.<sup>2</sup>", "It is _ _ bytes."),
    ];
    cases.into_iter().for_each(|(html, expected)| assert_eq!(parts(html, Format::Html), expected));
}

#[test]
fn sounds_and_speakers_stay_in_their_cue() {
    let cues =
        ["(door slams)", "MARY: where are", "you going", "John Doe: to the", "Market", "Come here", "<c.red>no</c>"];
    let subtitles: String = cues.iter().map(|text| format!("\n00:00:01,000 --> 00:00:02,000\n{text}\n")).collect();
    assert_eq!(
        parts(&subtitles, Format::Subtitles),
        "door slams/where are you going/John Doe: to the Market/Come here/no"
    );
}

#[test]
fn a_page_states_its_new_language() {
    let page = "<html lang=\"en-US\"><p lang=en>a</p><p lang=de>b</p>";
    assert_eq!(shouted(page, Format::Html, "fr"), "<html lang=\"fr\"><p lang=fr>A</p><p lang=de>b</p>");
    assert_eq!(shouted("<html lang=de>a", Format::Html, "ar"), "<html lang=ar dir=\"rtl\">A");
    assert_eq!(shouted("<html lang=\"{{ a }}\">a", Format::Html, "fr"), "<html lang=\"{{ a }}\">A");
}

fn catalogue(header: [&str; 3], entries: &str) -> String {
    let [language, charset, plurals] = header;
    format!(
        "msgid \"\"\nmsgstr \"\"\n\"Language: {language}\\n\"\n\"Content-Type: text/plain; charset={charset}\\n\"\n\
         \"Plural-Forms: {plurals}\\n\"\n\n{entries}"
    )
}

#[test]
fn a_fresh_template_gets_its_languages_forms() {
    let entry = "#, fuzzy, c-format\nmsgid \"one dog\"\nmsgid_plural \"%d dogs\"\n";
    let template = catalogue(
        ["", "CHARSET", "nplurals=INTEGER; plural=EXPRESSION;"],
        &format!("{entry}msgstr[0] \"\"\nmsgstr[1] \"\"\n"),
    );
    let cases: [(&str, &[&str]); 4] = [
        ("fr", &["ONE DOG", "%d DOGS"]),
        ("ja", &["%d DOGS"]),
        ("cs", &["ONE DOG", "%d DOGS", "%d DOGS"]),
        // The first form is also that of 21.
        ("ru", &["%d DOGS"; 3]),
    ];
    for (to, forms) in cases {
        let forms: String =
            forms.iter().enumerate().map(|(index, form)| format!("msgstr[{index}] \"{form}\"\n")).collect();
        let expected = catalogue([to, "UTF-8", po::plural_rule(to).unwrap()], &format!("{entry}{forms}"));
        assert_eq!(shouted(&template, Format::Po, to), expected);
    }
}

#[test]
fn a_catalogue_in_the_sources_language_is_what_is_translated() {
    let [english, french] = ["en", "fr"].map(|language| [language, "UTF-8", po::plural_rule(language).unwrap()]);
    let source = catalogue(english, "msgid \"key.1\"\nmsgstr \"a door\"\n");
    assert_eq!(shouted(&source, Format::Po, "fr"), catalogue(french, "#, fuzzy\nmsgid \"key.1\"\nmsgstr \"A DOOR\"\n"));
}
