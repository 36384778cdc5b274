//! The kinds of syntax that real sites, catalogues and subtitles have. Prose is put in capitals, so
//! each expected text shows what is translated and what stays.

use std::{path::Path, sync::Arc};

use shadelate::document::{Anchors, Document, Format};

use crate::{Suite, add, support::assert_contains};

pub fn add(suite: &mut Suite) {
    add!(suite.test:
        blocks_of_documentation_tools,
        inline_syntax_of_documentation_tools,
        templates_in_markdown,
        html_in_markdown,
        mdx,
        links_still_reach_their_headings,
        only_what_is_new_is_escaped,
        pages,
        templates_in_pages,
        a_page_may_be_one_long_line,
        a_page_may_have_many_passages,
        program_strings,
        whatever_msgfmt_accepts_is_read,
        a_catalogue_is_read_in_its_own_charset,
        json_strings,
        subtitles,
        a_change_that_breaks_a_passage_is_not_made,
        no_mix_of_syntax_loses_a_word,
        structured_files_are_known_by_name,
    );
}

/// In each case, what lies between `«` and `»` is the prose.
#[track_caller]
fn prose_is(format: Format, cases: &[&str]) {
    for case in cases {
        let parts = case.split(['«', '»']).enumerate();
        let expected: String =
            parts.map(|(index, it)| if index % 2 == 1 { it.to_uppercase() } else { it.into() }).collect();
        for ending in ["\n", "\r\n"] {
            let source = case.replace(['«', '»'], "").replace('\n', ending);
            assert_eq!(shouted(&source, format), expected.replace('\n', ending));
        }
    }
}

fn shouted(source: &str, format: Format) -> String {
    Document::parse(source.into(), format).unwrap().rewrite(str::to_uppercase)
}

fn blocks_of_documentation_tools() {
    let cases = [
        "!!! note\n    «body»\n\n???+ tip inline \"«a *title*»\"\n\n    «body»\n\n        code\n\n«after»",
        "=== \"«tab»\"\n\n    - «item»\n\n    !!! info \"\"\n        «nested»\n",
        "`term`\n\n:   !!! note\n\n        «body»\n",
        ":::warning\n«body»\n:::\n\n::: tip «a title» {open}\n«body»\n:::\n\n:::note[«a title»]\n«body»\n:::",
        "### ::: my.Door\n\n::: my.module\n    options:\n      heading: true\n\n/// note | «a title»\n«body»\n///\n",
        "> [!tip]- «a title»\n> «body»\n\n> [!NOTE]\n> «body»\n",
        "- > [!warning] «a title»\n  > «body» ^block-id\n",
        "«term»\n: «meaning»\n\n*[HTML]: «a language»\n\n[TOC]\n\n--8<-- \"the file.md\"\n",
        "```\n!!! note \"code\"\n```\n\n    :::tip code\n",
        "title: a page\ntags: one, two\n\n«body»\n",
        "«a list»:\n    - «one»\n    - «two»\n",
        "«before»\n\n---\n«not: front matter»\n---\n",
    ];
    prose_is(Format::Markdown, &cases);
}

fn inline_syntax_of_documentation_tools() {
    let cases = [
        "[«get it»](a.zip){ .md-button } «or» ![«a map»](m.png){:width=\"a b\"} «now»\n{: .note }\n\n# «title» {#my-id}",
        "«read» [[the page|its name]] «and» ![[a picture]]«, as in» [see @smith, p. 3] «and a note»[^one].\n\n[^one]: «text»",
        "«area» \\(a^2 + door\\) «or» $x y$ «or» \\\\( x = door \\\\) \\(«in words»\\)\n\n\\[\n- a \\text{door}\n\\]\n",
        "«press» ++ctrl+del++ «for» :material-door-open: ==«marked»== H~2~o «and» 10<sup>six</sup>",
        "[«defined elsewhere»][the label] «and» \\[«escaped»\\]",
    ];
    prose_is(Format::Markdown, &cases);
}

fn templates_in_markdown() {
    let cases = [
        "«see» [«the guide»]({{ '/guide/' | relative_url }}) «on» {{ page.date | date: \"%Y\" }}",
        "{% if a > b %}«yes»{% else %}«no»{% endif %}\n\n{% highlight ruby %}\nputs the door\n\nend\n{% endhighlight %}\n«after»",
        "{{< note >}}\n«body» {{< ref \"a b\" >}}\n{{< /note >}}\n\n{{< code >}}\nthe door\n{{</ code >}}\n\n«after»",
        "{{< tabpane >}}\n{{< tab >}}\ntheme = door\n{{< /tab >}}\n{{% tab %}}\n«body»\n{{% /tab %}}\n{{< /tabpane >}}",
        "`{{` «and» `}}`\n\n| «a» | {{ b | c }} «d» |\n|---|---|\n",
    ];
    prose_is(Format::Markdown, &cases);
}

fn html_in_markdown() {
    let cases = [
        "<details>\n<summary>«show»</summary>\n«the answer»\n</details>\n\n<!-- a note -->\n<pre>\ncode\n</pre>",
        "<figure markdown=\"span\">\n  ![«a house»](a.png)\n  <figcaption>«the door»</figcaption>\n</figure>\n",
        "> <div>\n> «quoted» <img alt=\"«a door»\">\n> </div>\n",
        "<div translate=\"no\">\n\nkept\n\n</div>\n\n<div class=\"mermaid\">\na --> door\n</div>\n\n«after»",
        "<p>\n\n    «indented text»\n\n</p>\n",
        "«see» [«this»][a]\n\n<div>\n</div>\n[a]: https://example.org/door\n",
    ];
    prose_is(Format::Markdown, &cases);
}

fn mdx() {
    let page = "import Tabs from '@theme/Tabs';\nexport const a = {\n\n  the: door,\n};\n\n\
        <Tabs of={[{a: 'the door'}]}>\n  <Item value=\"one\" label=\"«first»\"\n  >\n    «body» {a.b}\n    «more»\n\n    \
        ```js\n    the(door)\n    ```\n  </Item>\n</Tabs>\n\n{/* a note */}\n\n<>«a» <Icon of={b}/> «c»</>\n\n1. «one»\n\n   «text»\n2. «two»\n";
    prose_is(Format::Mdx, &[page]);
    // Docusaurus has MDX in files that end in .md.
    prose_is(Format::Markdown, &[page]);
}

fn links_still_reach_their_headings() {
    let page =
        "[a](#cold-water) [b](#cold-water-1) [c](#own)\n\n# Cold water\n# Cold water\n# Own { #own }\n# Tea\n# Other\n";
    let mut anchors = Anchors::default();
    anchors.add_links_of("[d](page.md#tea) [e](#other) [f](https://example.org/#other)");
    let out =
        Document::parse(page.into(), Format::Markdown).unwrap().linked_by(Arc::new(anchors)).rewrite(str::to_uppercase);
    let headings = "# COLD WATER<a id=\"cold-water\"></a>\n# COLD WATER<a id=\"cold-water-1\"></a>\n# OWN { #own }\n\
        # TEA<a id=\"tea\"></a>\n# OTHER\n";
    assert_eq!(out.split_once("\n\n").unwrap().1, headings);
    assert_eq!(shouted("+++\n+++\n# Tea\n[a](#tea)", Format::Markdown), "+++\n+++\n# TEA {#tea}\n[A](#tea)");
    assert_eq!(shouted("# A {#a}\n# Tea\n[a](#tea)", Format::Mdx), "# A {#a}\n# TEA \\{#tea}\n[A](#tea)");
    let mut site = Anchors::default();
    ["{{< a >}}", ""].into_iter().for_each(|page| site.add_links_of(page));
    let page = Document::parse("# A\n## It's `b`?".to_lowercase(), Format::Markdown).unwrap().linked_by(Arc::new(site));
    assert_eq!(page.rewrite(str::to_uppercase), "# A\n## IT'S `b`? {#its-b}");
    let in_html = shouted("<h2>Tea</h2>\n\n[a](#user-content-tea)", Format::Markdown);
    assert_eq!(in_html, "<h2>TEA<a id=\"tea\"></a></h2>\n\n[A](#user-content-tea)");
    assert_eq!(shouted("# TEA\n[a](#tea)", Format::Markdown), "# TEA\n[A](#tea)");
}

fn only_what_is_new_is_escaped() {
    prose_is(Format::Markdown, &["«a [b] 2 * 3 < 4 | ~5 $6 c_ \\# d» &copy;\n\n## «1. first»\n\n«a \\* b»"]);
    let changed = |source: &str, word: &str| {
        Document::parse(source.into(), Format::Markdown).unwrap().rewrite(|it| it.replace("word", word))
    };
    assert_eq!(changed("a word", "*[b]* {c}"), "a \\*\\[b\\]\\* &#123;c\\}");
    // A star that is harmless in the source would be emphasis here.
    assert_eq!(changed("a * word", "*b*"), "a \\* \\*b\\*");
    assert_eq!(changed("a\nword", "- b"), "a - b");
}

fn pages() {
    let cases = [
        "---\ntitle: the door\n---\n<p>«it is» 2<sup>n</sup> «or» H<sub>2</sub>o«, a note»<sup><a href=a>[b]</a></sup></p>",
        "<button><i class=\"material-icons\">home</i> «go» <mat-icon>door</mat-icon></button>",
        "<div lang=de>das haus<p lang=en-GB>«the house»</p></div><img lang=de alt=haus><p>«a» <i lang=la>et cetera</i>",
        "<div translate=no>kept<p translate=yes>«not kept»</p></div><noscript><p>«enable it»</p></noscript>",
        "<meta name=description content=\"«a shop»\"><meta name=robots content=\"no index\"><optgroup label=\"«drinks»\">",
        "<input type=submit value=\"«send»\"><input type=submit name=a value=\"send\"><input value=\"a name\">",
        "<p title=\"«a» <«b»>\">«so» \\(x = door\\) «and» $$ \\text{door} $$</p>",
    ];
    prose_is(Format::Html, &cases);
    let options = "<option> Red &amp; \"dry\"</option><option value=a>b</option><option :value=a>b</option>";
    assert_eq!(
        shouted(options, Format::Html),
        "<option value=\"Red &amp; &quot;dry&quot;\"> RED &amp; \"DRY\"</option><option value=a>B</option><option :value=a>B</option>"
    );
}

fn templates_in_pages() {
    let cases = [
        "<p>{% if a > 1 %}«yes»{% endif %} {{ a && b }} <%= a < b %> {!! $a->b !!} <?php echo $a->b ?> {{#each a}}«no»{{/each}}{# a note #}",
        "<a href=\"{% url \"a\" %}\" {% if a %}hidden{% endif %} title=\"«see» {{ a|b:\"c\" }}\">«go»</a>",
        "{% block bodyclass %}the door{% endblock %}{% block description %}«a door»{% endblock %}{% comment %}no{% endcomment %}",
    ];
    prose_is(Format::Html, &cases);
}

fn a_page_may_be_one_long_line() {
    let image = format!("<img src=\"data:image/png;base64,{}\">", "a".repeat(5 << 20));
    let (words, data) = ("one <b>more</b> sentence. Then ".repeat(2000), "b".repeat(9000));
    let page = format!("<p>{words}{data} {image} end");
    let out = Document::read(page.as_bytes(), "utf-8", Format::Html).unwrap().rewrite(str::to_uppercase);
    assert!(out == format!("<p>{}{data} {image} END", words.to_uppercase().replace("B>", "b>")));
}

fn a_page_may_have_many_passages() {
    let page: String = (0..5000).map(|index| format!("<p>«word {index}» <img alt=\"«a {index}»\">\n")).collect();
    prose_is(Format::Html, &[&page]);
}

fn program_strings() {
    let cases = [
        "«a» %s «b» %2$-5.1f «c» %(name)s «d» {0} {{e}} %1 «5%%» <b>«f»</b> <code>g h</code> && $$",
        "«you have» {n, plural, offset:1 =0 {«none»} one {# «book of» {who, select, a {«his»} other {«theirs»}}} other {#}}",
        "«it is» {amount, number, currency} «or» 'auto'«, see» [«this»](https://example.org/a) <0>«now»</0>",
        "«50% done»",
        "<«no name»>",
        "MMM d, yyyy",
    ];
    cases.iter().for_each(|case| prose_is(Format::Json, &[&format!("[\"{case}\"]")]));

    let changed = |id: &str, change: fn(&str) -> String| {
        let out =
            Document::parse(format!("msgid \"_File\"\nmsgstr \"x\"\nmsgid \"{id}\"\nmsgstr \"\""), Format::Po).unwrap();
        out.rewrite(change).rsplit_once("msgstr ").unwrap().1.trim_matches('"').to_owned()
    };
    assert_eq!(changed("Shu&ffle", |word| word.replace("Shuffle", "Zufall")), "Zu&fall");
    assert_eq!(changed("Save a co_py", |word| word.replace("copy", "Ab")), "_Save a Ab");
    assert_eq!(changed("&Open...\\tEnter", |word| word.replace("Open", "打开")), "打开(&O)...\\tEnter");
    assert_eq!(changed("Find && &Replace Q", str::to_uppercase), "FIND && &REPLACE Q");
    assert_eq!(changed("Q&A on %s user_id", str::to_uppercase), "Q&A ON %s USER_ID");
    assert_eq!(changed("%d done", |word| word.replace("done", "à 100 %")), "%d à 100 %%");
    assert_eq!(changed("the {name}", |word| word.replace("the", "l'")), "l’ {name}");
}

fn whatever_msgfmt_accepts_is_read() {
    let source = "domain \"d\"\nmsgid\"a\" \"\\303\\251\" # a comment\nmsgid_plural \"b\\\nc\" msgstr [ 0 ] \"\"\n\"\" msgstr[1]\"\"";
    let expected = "domain \"d\"\n#, fuzzy\nmsgid\"a\" \"\\303\\251\" # a comment\nmsgid_plural \"b\\\nc\" msgstr [ 0 ] \"AÉ\" msgstr[1]\"BC\"";
    assert_eq!(shouted(source, Format::Po), expected);
}

fn a_catalogue_is_read_in_its_own_charset() {
    let read = |charset: &str, translation: &[u8]| {
        let start =
            format!("msgid \"\"\nmsgstr \"Content-Type: text/plain; charset={charset}\\n\"\n\nmsgid \"a\"\nmsgstr \"");
        Document::read(&[start.as_bytes(), translation, b"\"\n"].concat()[..], "utf-8", Format::Po)
    };
    for (charset, bytes, text) in [("ISO-8859-1", &b"th\xe9 \\351"[..], "thé é"), ("Shift_JIS", b"\x95\x5c", "表")] {
        let expected = format!(
            "msgid \"\"\nmsgstr \"\"\n\"Content-Type: text/plain; charset=UTF-8\\n\"\n\nmsgid \"a\"\nmsgstr \"{text}\"\n"
        );
        assert_eq!(read(charset, bytes).unwrap().rewrite(str::to_owned), expected);
    }
    assert_contains(&read("CP850", b"th\x82").unwrap_err().to_string(), "its charset, cp850, cannot be read");
    let unknown =
        b"msgid \"\"\nmsgstr \"Content-Type: text/plain; charset=CP850\\n\"\n\nmsgid \"a\"\nmsgstr \"th\xe9\"\n";
    assert_contains(Document::read(&unknown[..], "latin1", Format::Po).unwrap().source(), "thé");
}

fn json_strings() {
    let cases = [
        "{\n  // a comment\n  \"key\": \"«a» \\\"«b»\\\"\\n«c»\", \"list\": [1, true, \"«d»\"],\n  \"id\": \"door\", \"type\": \"«Type»\"\n}",
        "{\"a\": \"«b»\", \"@a\": {\"description\": \"a note\"}, \"c\": \"«d»\"}",
        "{\"a\": {\"defaultMessage\": \"«b»\", \"description\": \"a note\"}}",
    ];
    prose_is(Format::Json, &cases);
    assert_eq!(shouted("{\"a door\": \"\", \"b\": \"\"}", Format::Json), "{\"a door\": \"A DOOR\", \"b\": \"\"}");
    assert_contains(
        &Document::parse("{\n\"a\": 1,\n}".into(), Format::Json).unwrap_err().to_string(),
        "line 3: this is not JSON: a comma",
    );
}

fn subtitles() {
    let cases = [
        "1\n00:00:20 --> 00:00:24\n«one,»\n\n«two»\n\n2\n\n00:00:25,5 --> 00:00:26,5\n\n«three»\n\n\n",
        "WEBVTT\n\nmade for the club\n\n00:01.000 --> 00:02.000\n \n«a» &lt; «b»&nbsp;«c»&lrm;\n\nNOTE a note\n\nname\n00:03.000 --> 00:04.000\n«d»",
        "1\n00:00:01,000 --> 00:00:02,000\n(«a sound»)\n- MARY: «one»\n♪ «two» ♪\n*«a sound»*\n",
    ];
    prose_is(Format::Subtitles, &cases);
    let timing = "00:00:01,000 --> 00:00:02,000";
    assert_eq!(
        shouted(&format!("1\r\r\n{timing}\r\r\ndon&#39;t\r\r\n"), Format::Subtitles),
        format!("1\r\r\n{timing}\r\r\nDON'T\r\r\n")
    );

    let rolling = |first: &str, second: &str| {
        format!(
            "WEBVTT\n\n00:01.000 --> 00:02.000\n \n{first}\n\n00:02.000 --> 00:02.010\nwe bake\n \n\n00:02.010 --> 00:03.000\nwe bake\n{second}\n"
        )
    };
    let (source, mut count) = (rolling("we<00:01.500><c> bake</c>", "bread"), 0);
    let numbered = Document::parse(source, Format::Subtitles).unwrap().rewrite(|_| {
        count += 1;
        format!("w{count}")
    });
    assert_eq!(numbered, rolling("we bake", "w3").replace("we bake", "w1 w2"));
}

fn a_change_that_breaks_a_passage_is_not_made() {
    let cases = [
        (Format::Html, "<p><b>word</b><p>word c", "", "<p><b>word</b><p> c"),
        (Format::Json, "[\"{a} word\", \"b word\"]", "{b", "[\"{a} word\", \"b word\"]"),
        (
            Format::Subtitles,
            "1\n00:00:01,000 --> 00:00:02,000\na word b",
            "\n\n",
            "1\n00:00:01,000 --> 00:00:02,000\na word b",
        ),
        (Format::Text, "a word\n", "b\nc", "a word\n"),
    ];
    for (format, source, word, expected) in cases {
        assert_eq!(Document::parse(source.into(), format).unwrap().rewrite(|it| it.replace("word", word)), expected);
    }
}

fn no_mix_of_syntax_loses_a_word() {
    let common = "word¦word¦Word. ¦ ¦ ¦\n¦\n\n¦\r\n¦\r¦\t¦    ¦é¦北¦\u{a0}¦\u{feff}¦\\¦&amp;¦&#x41¦&¦<b>¦</b>¦<¦>¦{¦}¦{{¦}}¦{%¦%}¦[¦]¦(¦)¦*¦\"¦'¦|¦#¦:¦-¦2¦<sup>¦</sup>";
    let html = "<p>¦</p>¦<a href=u>¦</a>¦<img alt=word>¦<i title=\"¦<option>¦<noscript>¦<code>¦</code>¦<p lang=de>¦<!--¦-->¦<?¦?>¦<br>¦\\(¦\\)¦$$";
    let markdown = "**¦_¦`¦```¦](u)¦![¦[]¦[word]: /u¦[^¦[[¦]]¦> ¦- ¦1. ¦# ¦: ¦!!! a ¦:::¦::: a ¦=== \"¦[!a]¦==¦^^¦^a^¦~¦++¦{.a}¦<A>¦</A>¦<>¦\
        <div markdown>¦</div>¦import a from 'a'¦|-|¦---¦  \n¦](#word)¦<h1>¦</h1>";
    let strings = "%s¦%¦%%¦{n, plural, one {¦} other {¦''¦&&¦_¦$¦<0>¦</0>¦](u)";
    let cues = "\n\n2\n00:00:02,000 --> 00:00:03,000\n¦MARY: ¦♪¦<i>¦</i>¦<00:01.000><c>¦</c>¦{\\an8}";
    let formats = [
        (Format::Text, strings.to_owned()),
        (Format::Html, html.to_owned()),
        (Format::Markdown, format!("{markdown}¦{markdown}¦{html}")),
        (Format::Mdx, format!("{markdown}¦{markdown}¦{html}")),
        (Format::Json, strings.to_owned()),
        (Format::Subtitles, cues.to_owned()),
    ];
    for (format, own) in formats {
        let bits: Vec<&str> = common.split('¦').chain(own.split('¦')).collect();
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..20)).map(|_| bits[random.usize(..bits.len())]).collect();
            let source = match format {
                Format::Json => serde_json::json!([text]).to_string(),
                Format::Subtitles => format!("1\n00:00:01,000 --> 00:00:02,000\n{text}"),
                _ => text,
            };
            let Ok(document) = Document::parse(source.clone(), format) else { continue };
            let out = document.rewrite(|word| word.replace("or", "OR"));
            // An accelerator may move into a word, and a link's text may be written again as its label.
            let count = |text: &str| text.to_lowercase().replace(['&', '_'], "").matches("word").count();
            assert!(count(&out) >= count(&source), "{format:?}: {source:?} became {out:?}");
        }
    }
}

fn structured_files_are_known_by_name() {
    let kind = |name| (Format::of(Path::new(name)), Format::unsupported(Path::new(name)));
    assert_eq!(kind("a/strings.XML"), (None, Some("XML")));
    assert_eq!(kind("tsconfig.app.json"), (None, Some("a tool's settings")));
    assert_eq!(kind("en.json"), (Some(Format::Json), None));
    assert_eq!(kind("news.en"), (None, None));
}
