//! Markdown, from the events of pulldown-cmark.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{Escape, MAX_NESTING, Parsed, Slot, html, inline::Inline, too_deep};
use crate::prose::TagKind;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_HEADING_ATTRIBUTES)
    .union(Options::ENABLE_GFM)
    .union(Options::ENABLE_MATH)
    .union(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS)
    .union(Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS);

type Events<'a> = [(Event<'a>, Range<usize>)];

pub fn parse(source: &str) -> Parsed {
    let bom = source.len() - source.trim_start_matches('\u{feff}').len();
    let parser = Parser::new_ext(&source[bom..], EXTENSIONS).into_offset_iter();
    let events: Vec<_> = parser.map(|(event, range)| (event, range.start + bom..range.end + bom)).collect();
    let mut depth = 0;
    for (event, range) in &events {
        depth = depth + usize::from(matches!(event, Event::Start(_))) - usize::from(matches!(event, Event::End(_)));
        if depth > MAX_NESTING {
            return Err(too_deep(range.start));
        }
    }
    let mut slots = Vec::new();
    gather(source, &events, &mut slots);
    Ok(slots)
}

/// How many events follow the one that starts an element, up to its end.
fn element_length(rest: &Events<'_>) -> usize {
    let mut depth = 1;
    let ends = |(event, _): &(Event<'_>, _)| {
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        depth == 0
    };
    rest.iter().position(ends).map_or(rest.len(), |last| last + 1)
}

/// An event's place leaves out the backslash that escapes its first character.
fn start_of(source: &str, range: &Range<usize>, earliest: usize) -> usize {
    range.start - usize::from(range.start > earliest && source[..range.start].ends_with('\\'))
}

fn gather(source: &str, mut events: &Events<'_>, slots: &mut Vec<Slot>) {
    let mut inline = Inline::default();
    while let Some((event, range)) = events.split_off_first() {
        let (range, done) = (range.clone(), inline.end().unwrap_or(0));
        match event {
            Event::Text(text) => inline.text(text, start_of(source, &range, done)..range.end),
            Event::SoftBreak | Event::HardBreak => {
                // The markup takes in the next line's indentation and quote marks.
                let end = match events.first() {
                    Some((Event::End(_), _)) | None => range.end,
                    Some((_, next)) => start_of(source, next, range.end),
                };
                let (kind, text) =
                    if *event == Event::SoftBreak { (TagKind::Wrap, " ") } else { (TagKind::Break, "\n") };
                inline.tag(kind, text, range.start..end);
            }
            Event::Code(_) | Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {
                inline.object(range)
            }
            Event::InlineHtml(_) => inline_html(source, range, &mut events, &mut inline),
            Event::Start(Tag::Image { link_type, .. }) => {
                let inner = events.split_off(..element_length(events)).unwrap_or_default();
                // Where the description is also the label, it has to stay.
                if matches!(link_type, LinkType::Inline | LinkType::Reference) {
                    gather(source, &inner[..inner.len() - 1], slots);
                }
                inline.object(range.start..label_end(source, *link_type, &range));
            }
            Event::Start(Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. }) => {
                events = &events[element_length(events)..];
                inline.object(range);
            }
            Event::Start(Tag::Link { link_type, .. }) => {
                let is_label = matches!(link_type, LinkType::Shortcut | LinkType::Collapsed);
                inline.open(if is_label { "label" } else { "link" }, range.start..range.start + 1);
            }
            Event::End(TagEnd::Link) if inline.innermost() == Some("label") => {
                // Its translation is no label, so the old text follows it as one.
                let label = source[range.clone()].trim_end_matches("[]");
                inline.close("label", done..label_end(source, LinkType::Collapsed, &range), Some(format!("]{label}")));
            }
            Event::End(TagEnd::Link) => inline.close("link", done..range.end, None),
            Event::Start(tag @ (Tag::Emphasis | Tag::Strong | Tag::Strikethrough)) => {
                inline.open("emphasis", range.start..range.start + delimiter(source, tag.to_end(), &range));
            }
            Event::End(tag @ (TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough)) => {
                inline.close("emphasis", range.end - delimiter(source, *tag, &range)..range.end, None);
            }
            block => {
                slots.extend(inline.finish(Escape::Markdown));
                if let Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::MetadataBlock(_)) = block {
                    events = &events[element_length(events)..];
                }
            }
        }
    }
    slots.extend(inline.finish(Escape::Markdown));
}

/// A collapsed reference's place may leave out its empty brackets.
fn label_end(source: &str, kind: LinkType, range: &Range<usize>) -> usize {
    range.end + if kind == LinkType::Collapsed && source[range.end..].starts_with("[]") { 2 } else { 0 }
}

fn delimiter(source: &str, tag: TagEnd, range: &Range<usize>) -> usize {
    if tag == TagEnd::Strong || source[range.clone()].starts_with("~~") { 2 } else { 1 }
}

fn inline_html(source: &str, range: Range<usize>, events: &mut &Events<'_>, inline: &mut Inline) {
    let tag = source[range.clone()].to_ascii_lowercase();
    let name =
        tag.trim_start_matches(['<', '/']).split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    let is_kept = html::holds_no_prose(name) || tag.replace(['"', '\''], "").contains(" translate=no");
    let mut plain = events.iter().take(256).take_while(|(event, _)| !matches!(event, Event::Start(_) | Event::End(_)));
    let closing = format!("</{name}>");
    match name {
        _ if tag.starts_with("</") => inline.close(name, range, None),
        "br" => inline.tag(TagKind::Break, "\n", range),
        _ if html::is_void(name) => inline.object(range),
        _ if name.is_empty() || tag.ends_with("/>") || inline.depth() >= MAX_NESTING => {
            inline.tag(TagKind::Mark, "", range)
        }
        _ => match is_kept
            .then(|| plain.position(|(_, range)| source[range.clone()].eq_ignore_ascii_case(&closing)))
            .flatten()
        {
            Some(last) => {
                inline.object(range.start..events[last].1.end);
                *events = &events[last + 1..];
            }
            None => inline.open(name, range),
        },
    }
}
