//! What HTML's elements and attributes mean for a translation.

use std::ops::Range;

use crate::document::among;

/// Elements that end a sentence. Browsers put any other, known or not, within the line.
#[rustfmt::skip]
pub fn is_block(name: &str) -> bool {
    matches!(name,
        "address" | "area" | "article" | "aside" | "audio" | "base" | "blockquote" | "body" | "button" | "canvas"
        | "caption" | "center" | "col" | "colgroup" | "datalist" | "dd" | "details" | "dialog" | "dir" | "div" | "dl"
        | "dt" | "embed" | "fieldset" | "figcaption" | "figure" | "footer" | "form" | "frame" | "frameset" | "h1"
        | "h2" | "h3" | "h4" | "h5" | "h6" | "head" | "header" | "hgroup" | "hr" | "html" | "iframe" | "legend" | "li"
        | "link" | "main" | "map" | "menu" | "meta" | "nav" | "noembed" | "noframes" | "noscript" | "object" | "ol"
        | "optgroup" | "option" | "p" | "param" | "plaintext" | "pre" | "rp" | "rt" | "script" | "search" | "section"
        | "select" | "style" | "summary" | "table" | "tbody" | "td" | "template" | "textarea" | "tfoot" | "th"
        | "thead" | "title" | "tr" | "track" | "ul" | "video" | "xmp")
}

/// HTML's own elements for styling and linking words.
#[rustfmt::skip]
pub fn is_phrase(name: &str) -> bool {
    matches!(name,
        "a" | "abbr" | "b" | "big" | "cite" | "del" | "dfn" | "em" | "font" | "i" | "ins" | "label" | "mark" | "q"
        | "s" | "small" | "span" | "strike" | "strong" | "sub" | "sup" | "u")
}

#[rustfmt::skip]
fn holds_no_prose(name: &str) -> bool {
    matches!(name,
        "code" | "iframe" | "kbd" | "math" | "noembed" | "plaintext" | "pre" | "samp" | "script" | "style" | "svg"
        | "textarea" | "tt" | "var" | "xmp" | "codeblock" | "filetree" | "mermaid")
}

#[rustfmt::skip]
pub fn is_void(name: &str) -> bool {
    matches!(name,
        "area" | "base" | "br" | "col" | "embed" | "frame" | "hr" | "img" | "input" | "link" | "meta" | "param"
        | "source" | "track" | "wbr")
}

pub fn holds_text(name: &str) -> bool {
    matches!(name, "p" | "dd" | "dl" | "li" | "ol" | "ul" | "table" | "tbody" | "td" | "th" | "tr")
}

/// Elements that the next of their like ends.
pub fn ends_itself(name: &str) -> bool {
    matches!(name, "dd" | "dt" | "li" | "option" | "p" | "rp" | "rt" | "td" | "th" | "tr")
}

pub fn is_right_to_left(language: &str) -> bool {
    among("ar ckb dv fa he ps sd ug ur yi", language)
}

#[derive(Default)]
pub struct StartTag {
    pub name: String,
    pub range: Range<usize>,
    pub attributes: Vec<Attribute>,
}

pub struct Attribute {
    pub name: String,
    pub value: String,
    /// The place of the value.
    pub range: Range<usize>,
}

impl StartTag {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.attribute(name).map(|attribute| attribute.value.as_str())
    }

    /// The place of a value that is one word, and so not filled in by a template.
    pub fn plain_value(&self, source: &str, name: &str) -> Option<Range<usize>> {
        let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        self.attribute(name)
            .map(|it| it.range.clone())
            .filter(|range| !range.is_empty() && is_plain(&source[range.clone()]))
    }

    pub fn is_root(&self) -> bool {
        matches!(self.name.as_str(), "html" | "body")
    }

    /// By its name, or by a class that a script looks for.
    pub fn holds_code(&self) -> bool {
        const DRAWN: &str = "mermaid plantuml graphviz arithmatex katex MathJax sourceCode hljs";
        let is_pandoc_maths =
            || self.value("class").is_some_and(|classes| ["math", "math inline", "math display"].contains(&classes));
        holds_no_prose(&self.name) || self.classes().any(|class| among(DRAWN, class)) || is_pandoc_maths()
    }

    fn classes(&self) -> impl Iterator<Item = &str> {
        self.value("class").or(self.value("classname")).unwrap_or_default().split_ascii_whitespace()
    }

    /// Whether the page says that this element is to be translated, or is not.
    pub fn translate(&self) -> Option<bool> {
        let stated = self.value("translate").map(|value| !value.eq_ignore_ascii_case("no"));
        stated.or(self.classes().any(|class| class == "notranslate").then_some(false))
    }

    /// An icon font draws a word such as `home` as a picture. `rest` is the source after the tag.
    pub fn is_icon(&self, rest: &str) -> bool {
        let is_font = |class: &str| ["material-icons", "material-symbols"].iter().any(|font| class.starts_with(font));
        let names_icon = |name: &str| name.split(['-', '_']).any(|part| ["icon", "icons", "symbols"].contains(&part));
        let holds_a_name = || {
            let is_of_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
            rest.trim_start().trim_start_matches(is_of_name).trim_start().starts_with("</")
        };
        self.classes().any(is_font) || ((names_icon(&self.name) || self.classes().any(names_icon)) && holds_a_name())
    }

    /// Whether people read this attribute. `is_component` if the element is not one of HTML's own.
    pub fn is_prose(&self, attribute: &str, is_component: bool) -> bool {
        const SHOWN: &str =
            "alt title placeholder aria-label aria-description aria-placeholder aria-roledescription aria-valuetext";
        const DESCRIPTIONS: &str = "description keywords title og:title og:description og:image:alt twitter:title \
            twitter:description twitter:image:alt";
        let is_one_of =
            |name: &str, list: &str| self.value(name).is_some_and(|it| among(list, &it.to_ascii_lowercase()));
        match (self.name.as_str(), attribute) {
            ("meta", "content") => ["name", "property", "itemprop"].iter().any(|name| is_one_of(name, DESCRIPTIONS)),
            // A submit button that has a name sends its value to the server.
            ("input", "value") => {
                is_one_of("type", "button reset") || (is_one_of("type", "submit") && self.value("name").is_none())
            }
            ("optgroup" | "option" | "track", "label") | ("th", "abbr") | ("table", "summary") => true,
            (_, "label" | "description" | "caption" | "text" | "header" | "heading" | "summary" | "tooltip") => {
                is_component
            }
            _ => among(SHOWN, attribute),
        }
    }
}
