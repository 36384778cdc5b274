//! Blocks that CommonMark lacks: admonitions, tabs, containers, callouts and definitions.
//!
//! A marker is shown to the parser as a heading, so that its line stands alone. If the block's content
//! is indented, the heading is put in a list item, whose content is indented in the same way.

use std::sync::LazyLock;

use regex::Regex;

use super::view::View;
use crate::{
    document::{lines, template::Hidden},
    prose::shifted,
};

/// Each matches a line after its indentation, and may find a title in it.
const INDENTED: &str = r#"(?x)
    ^(?: !!! | \?\?\?\+? ) [\ \t]* (?: [A-Za-z][^"]* )? (?: "(?<title>.*)" [^"]* )?$
  | ^===[+!]* [\ \t]+ "(?<tab>.*)" \s*$"#;
const FENCED: &str = r#"(?x)
    # Docusaurus, VitePress, Pandoc and MyST. Of what follows the name, only words are a title.
    ^:{2,} [\ \t]* [\w-]+ \[ (?<label>.*) \] (?: \{.*\} )? \s*$
  | ^:{3,} [\ \t]* (?: [\w-]+ | \{[a-z]+\} ) [\ \t]+ (?<title> [^\s{:=] [^{=]*? ) (?: \s*\{.*\} )? [\s:]*$
  | ^(?: \#+\ + )? :{3,} | ^::[\w-]+ (?: \{.*\} )? \s*$
    # The blocks, abbreviations and snippets of Python-Markdown, and VitePress's snippets.
  | ^/{3,} (?: [\ \t]* [\w-]+ [\ \t]* (?: \| [\ \t]* (?<heading>.*) )? )? \s*$
  | ^\*\[ [^\]]+ \]: [\ \t]* (?<meaning>.*)
  | ^\[TOC\]\s*$ | ^;?-+8<-+ | ^<<<\  | ^@import\  | ^@\[\w+\]\("#;
const CALLOUT: &str = r"^\[![\w-]+\][+-]?(?:[ \t]+(?<title>.*))?$";
const DEFINITION: &str = r#"^\[([^\[\]^]+)\]:[ \t]+\S*[/.#]\S*(?:[ \t]+["'(].*["')])?\s*$"#;

static PATTERNS: LazyLock<[Regex; 4]> =
    LazyLock::new(|| [INDENTED, FENCED, CALLOUT, DEFINITION].map(|pattern| Regex::new(pattern).expect("it is valid")));

pub fn mask(view: &mut View<'_>, start: usize) {
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[ \t>]*(?:(?:[-*+:]|[0-9]+\.)[ \t][ \t>]*)*").expect("it is valid"));
    let (source, [indented, fenced, callout, definition]) = (view.source, &*PATTERNS);
    let (mut follows_marker, mut is_text) = (false, false);
    for line in lines(&source[start..]).map(|line| shifted(&line, start)) {
        let prefix = PREFIX.find(&source[line.clone()]).map_or("", |found| found.as_str());
        let content = line.start + prefix.len()..line.end;
        let text = &source[content.clone()];
        // MyST's options, such as `:class: tip`.
        let is_option = std::mem::take(&mut follows_marker) && text.starts_with(':') && text[1..].contains(':');
        let follows_text =
            std::mem::replace(&mut is_text, !text.trim().is_empty()) && !prefix.contains(['-', '*', '.']);
        // An entry of a definition list is shown as an item of a list.
        prefix.find(':').into_iter().for_each(|colon| view.bytes[line.start + colon] = b'-');
        if !text.starts_with(['!', '?', '=', ':', '/', '*', '[', ';', '-', '<', '@', '#']) {
            continue;
        }
        // Python-Markdown and kramdown read a link's definition even in a paragraph or an HTML block.
        if let Some(found) = definition.captures(text).filter(|_| follows_text) {
            view.definitions.push(shifted(&found.get(1).expect("it has a label").range(), content.start));
            view.hide(content, "# ", Hidden::Edge);
            continue;
        }
        is_text &= !definition.is_match(text);
        let admonition = indented.captures(text).filter(|_| text.trim_end().len() > 4);
        let shown = if admonition.is_some() { "-   # " } else { "# " };
        let found = admonition
            .or_else(|| fenced.captures(text))
            .or_else(|| callout.captures(text).filter(|_| prefix.contains('>')));
        if found.is_none() && !is_option {
            continue;
        }
        follows_marker = is_option || (text.starts_with(":::") && text.contains('{'));
        let title = found.and_then(|found| found.iter().skip(1).flatten().next()).filter(|title| !title.is_empty());
        let title = title.map_or(content.end..content.end, |title| shifted(&title.range(), content.start));
        let marker = content.start..title.start;
        // A marker too short for a heading is a paragraph.
        let shown = if marker.len() > shown.len() { shown } else { shown.trim_end_matches("# ") };
        view.hide(marker, shown, if title.is_empty() { Hidden::Edge } else { Hidden::TitleStart });
        if title.end < content.end {
            view.hide(title.end..content.end, "", Hidden::Edge);
        }
    }
}
