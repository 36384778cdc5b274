//! Markdown and MDX, from the events of pulldown-cmark.

mod anchors;
mod blocks;
mod inlines;
mod view;

use std::{collections::HashSet, ops::Range, sync::LazyLock};

pub use anchors::Anchors;
use anchors::Heading;
use pulldown_cmark::{BrokenLink, CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;
use view::View;

use super::{
    MAX_NESTING, Parsed, Purpose,
    collector::{Collector, OpenRun},
    html::{self, Host},
    layout::Found,
    template::{after_front_matter, masks_in},
    token::{Kind, Pair, Place, Syntax},
    too_deep,
};
use crate::prose::shifted;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_MATH);

pub static ITEM_MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:[-*+]|[0-9]{1,9}\.) +").expect("it is valid"));

/// What the rest of a page says about how one of its segments is read.
#[derive(Debug, Default)]
pub struct Context {
    is_mdx: bool,
    /// The labels that have definitions.
    labels: HashSet<String>,
}

fn label(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_uppercase().to_lowercase()
}

pub fn parse(source: &str, is_mdx: bool, purpose: &Purpose, anchors: Option<&Anchors>) -> Parsed<Found> {
    let mut out = Collector::new(source, Syntax::Html);
    let view = View::new(source, after_front_matter(source), is_mdx, false);
    let (mut found, headings) =
        read(&mut out, &view, purpose, &view.definitions.iter().map(|it| label(&source[it.clone()])).collect())?;
    found.amendments.extend(anchors::amendments(source, headings, anchors, view.is_mdx));
    Ok(Found { runs: out.finish(), ..found })
}

pub fn read_fragment(out: &mut Collector<'_>, context: &Context) -> Parsed<()> {
    let is_mixed = matches!(out.syntax(), Syntax::Markdown { in_html: true, .. });
    read(out, &View::new(out.source, 0, context.is_mdx, is_mixed), &Purpose::default(), &context.labels).map(drop)
}

fn read(
    out: &mut Collector<'_>,
    view: &View<'_>,
    purpose: &Purpose,
    labels: &HashSet<String>,
) -> Parsed<(Found, Vec<Heading>)> {
    // Site builders define labels outside of the page, so `[text][label]` is always a link.
    let resolve = |link: BrokenLink<'_>| {
        let is_link = link.link_type != LinkType::Shortcut || labels.contains(&label(&link.reference));
        is_link.then_some((CowStr::Borrowed(""), CowStr::Borrowed("")))
    };
    let (text, start) = view.text();
    let parser = Parser::new_with_broken_link_callback(&text, EXTENSIONS, Some(resolve));
    let defined = parser.reference_definitions().iter().map(|(name, _)| label(name));
    let labels = defined.chain(labels.iter().filter(|_| !out.is_fragment).cloned()).collect();

    let html_view = html::masked(view.source, &view.masks);
    let html = html::Reader::new(out, &html_view, &view.masks, purpose);
    let (open, headings) = Default::default();
    let mut reader = Reader { view, html, open, headings, heading: None, done: start, line_break: None, skipped: None };
    for (event, range) in parser.into_offset_iter() {
        reader.take(event, shifted(&range, start))?;
    }
    let markdown = Context { is_mdx: view.is_mdx, labels };
    Ok((Found { markdown, ..reader.html.found }, reader.headings))
}

/// An element that has started and not yet ended.
enum Element {
    Block,
    Pair(Pair),
    /// With the run that it lies in, unless its description has to stay.
    Image(Option<OpenRun>),
}

struct Reader<'a, 'source> {
    view: &'a View<'a>,
    html: html::Reader<'a, 'source>,
    open: Vec<Element>,
    headings: Vec<Heading>,
    /// The words of the heading that is being read.
    heading: Option<String>,
    /// Where the last token ends.
    done: usize,
    /// A line break takes in the next line's indentation and quote marks, so it waits for what follows.
    line_break: Option<(Kind, usize)>,
    /// The depth of the element whose content is no prose.
    skipped: Option<usize>,
}

impl Reader<'_, '_> {
    fn take(&mut self, event: Event<'_>, range: Range<usize>) -> Parsed<()> {
        if let Some((kind, line_end)) = self.line_break.take() {
            let end = if matches!(event, Event::End(_)) { line_end } else { self.with_backslash(&range, line_end) };
            // What is only a wrapped line here is an item of a list to Python-Markdown.
            let marker = ITEM_MARKER.find(&self.view.source[end..]).filter(|_| matches!(event, Event::Text(_)));
            self.push(marker.map_or(kind, |_| Kind::Break), self.done..end + marker.map_or(0, |found| found.end()));
        }
        match event {
            Event::Start(_) if self.open.len() >= MAX_NESTING => return Err(too_deep(range.start)),
            Event::Start(_) if self.skipped.is_some() => self.open.push(Element::Block),
            Event::End(_) if self.skipped.is_some_and(|depth| depth + 1 < self.open.len()) => _ = self.open.pop(),
            Event::Start(tag) => self.start(tag, range)?,
            Event::End(tag) => self.end(tag, range),
            _ if self.skipped.is_some() => {}
            Event::Text(text) => self.text(&text, range)?,
            Event::SoftBreak | Event::HardBreak => {
                // The view's trailing spaces may be the next line's indentation.
                let own = self.view.source[self.done..].split(['\r', '\n']).next().unwrap_or_default();
                let is_hard = event == Event::HardBreak && (own.ends_with("  ") || own.ends_with('\\'));
                self.line_break = Some((if is_hard { Kind::Break } else { Kind::Wrap }, range.end));
            }
            Event::Code(code) => {
                self.heading.iter_mut().for_each(|heading| *heading += &code);
                self.push(Kind::Object, range);
            }
            Event::InlineMath(_) | Event::DisplayMath(_) => self.push(Kind::Object, range),
            Event::FootnoteReference(_) => self.push(Kind::Note, range),
            Event::InlineHtml(_) => self.tags(range, Host::MarkdownParagraph)?,
            Event::TaskListMarker(_) => self.block(1, range.end, Place::Inline),
            Event::Rule | Event::Html(_) => self.block(2, range.end, Place::LineStart),
        }
        Ok(())
    }

    fn push(&mut self, kind: Kind, range: Range<usize>) {
        self.done = range.end;
        self.html.push(kind, range);
    }

    /// An event's place leaves out the backslash that escapes its first character.
    fn with_backslash(&self, range: &Range<usize>, earliest: usize) -> usize {
        range.start - usize::from(range.start > earliest && self.view.bytes[range.start - 1] == b'\\')
    }

    fn block(&mut self, of_type: u8, at: usize, place: Place) {
        self.html.end_paragraph(self.done);
        self.html.out.block(of_type);
        if !self.html.out.is_fragment {
            self.html.out.start(Syntax::Markdown { place, in_html: self.view.is_mixed(at) });
        }
    }

    fn tags(&mut self, range: Range<usize>, host: Host) -> Parsed<()> {
        (self.done, self.html.host) = (range.end, host);
        self.html.feed(range)
    }

    fn text(&mut self, text: &str, mut range: Range<usize>) -> Parsed<()> {
        if self.view.bytes[range.clone()] != *text.as_bytes() {
            self.heading.iter_mut().for_each(|heading| *heading += text);
            self.push(if text.contains(['\n', '\r', '\t']) { Kind::Break } else { Kind::Escaped }, range);
            return Ok(());
        }
        if self.with_backslash(&range, self.done) < range.start && text.starts_with(|c: char| c.is_ascii_punctuation())
        {
            self.push(Kind::Escaped, range.start - 1..range.start + 1);
        }
        // The parser may give one mask in several events.
        range.start = range.start.max(self.done).min(range.end);
        let tags = &self.view.tags[self.view.tags.partition_point(|(tag, _)| tag.end <= range.start)..];
        for (tag, is_alone) in tags.iter().take_while(|(tag, _)| tag.start < range.end) {
            self.words(range.start..tag.start.max(range.start));
            self.tags(tag.clone(), if *is_alone { Host::MarkdownBlock } else { Host::MarkdownParagraph })?;
            range.start = tag.end.min(range.end);
        }
        self.words(range);
        Ok(())
    }

    fn words(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let masks = masks_in(&self.view.masks, &range);
        if let Some(heading) = &mut self.heading {
            let is_shown =
                |(at, _): &(usize, char)| masks_in(masks, &(range.start + at..range.start + at + 1)).is_empty();
            heading.extend(self.view.source[range.clone()].char_indices().filter(is_shown).map(|(_, c)| c));
        }
        self.done = masks.last().map_or(range.end, |last| last.range.end.max(range.end));
        self.html.text(range);
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) -> Parsed<()> {
        let source = self.view.source;
        let element = match tag {
            Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => {
                self.skipped = Some(self.open.len());
                Element::Image(None)
            }
            // Where the description is also the label, it has to stay.
            Tag::Image { link_type, .. } if is_label(link_type) || self.html.out.is_fragment => {
                self.skipped = Some(self.open.len());
                Element::Image(None)
            }
            Tag::Image { .. } => {
                self.done = range.start + 2;
                let in_html = self.view.is_mixed(range.start);
                Element::Image(Some(self.html.out.suspend(Syntax::Markdown { place: Place::Inline, in_html })))
            }
            Tag::Link { link_type, .. } => {
                self.open_pair(if is_label(link_type) { Pair::Label } else { Pair::Link }, range.start..range.start + 1)
            }
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough => {
                self.open_pair(Pair::Emphasis, range.start..range.start + self.delimiter(tag.to_end(), &range))
            }
            Tag::Heading { .. } => {
                let is_real = self.view.bytes[range.start] == source.as_bytes()[range.start];
                let is_marked =
                    self.view.bytes[range.start] == b'#' && !source[range.clone()].trim_end().contains('\n');
                self.block(3, range.start, if is_marked { Place::Heading } else { Place::LineStart });
                self.heading = is_real.then(String::new);
                Element::Block
            }
            Tag::TableCell => {
                self.block(
                    4,
                    range.start,
                    if source[..range.start].ends_with('|') { Place::Inline } else { Place::LineStart },
                );
                Element::Block
            }
            // To kramdown and Python-Markdown, a blank line does not end an HTML block.
            Tag::CodeBlock(CodeBlockKind::Indented) if self.html.is_amid_text(range.start) => {
                return self.start(Tag::HtmlBlock, range);
            }
            Tag::HtmlBlock => {
                self.block(5, range.start, Place::LineStart);
                self.html_block(range)?;
                self.skipped = Some(self.open.len());
                Element::Block
            }
            Tag::CodeBlock(_) => {
                self.block(6, range.start, Place::LineStart);
                self.skipped = Some(self.open.len());
                Element::Block
            }
            tag => {
                self.block(if tag == Tag::Paragraph { 7 } else { 8 }, range.start, Place::LineStart);
                Element::Block
            }
        };
        self.open.push(element);
        Ok(())
    }

    fn html_block(&mut self, range: Range<usize>) -> Parsed<()> {
        self.html.out.start(Syntax::Html);
        // A lone tag on its first line is what makes it a block, so that tag must not move.
        let first_line = self.view.source[range.clone()].lines().next().unwrap_or_default().trim();
        let is_lone_tag =
            first_line.matches('<').count() == 1 && first_line.ends_with('>') && !view::is_raw_html(first_line);
        let split = if is_lone_tag { crate::text::place(self.view.source, first_line).end } else { range.start };
        self.tags(range.start..split, Host::MarkdownBlock)?;
        self.html.out.end_run();
        self.tags(split..range.end, Host::MarkdownBlock)
    }

    fn open_pair(&mut self, pair: Pair, range: Range<usize>) -> Element {
        self.done = range.end;
        if self.html.is_reading() {
            self.html.out.open(&format!("*{}", self.open.len()), range, Kind::Break);
        }
        Element::Pair(pair)
    }

    fn end(&mut self, tag: TagEnd, mut range: Range<usize>) {
        self.skipped = None;
        // A collapsed reference's place may leave out its empty brackets.
        let is_reference = matches!(tag, TagEnd::Link | TagEnd::Image) && self.view.source[..range.end].ends_with(']');
        let is_collapsed = is_reference && self.view.source[range.end..].starts_with("[]");
        match self.open.pop().expect("the parser pairs its events") {
            Element::Image(outer) => {
                range.end += if is_collapsed && outer.is_none() && !self.view.source[range.clone()].contains("][") {
                    2
                } else {
                    0
                };
                outer.into_iter().for_each(|outer| self.html.out.resume(outer));
                self.push(if tag == TagEnd::Image { Kind::Figure } else { Kind::Object }, range);
            }
            Element::Pair(pair) => {
                range.end += if is_collapsed && pair == Pair::Label { 2 } else { 0 };
                let start = if pair == Pair::Emphasis { range.end - self.delimiter(tag, &range) } else { self.done };
                self.done = range.end;
                if self.html.is_reading() {
                    self.html.out.close(&format!("*{}", self.open.len()), start..range.end, pair, Kind::Break);
                }
            }
            Element::Block => {
                self.block(9, range.end, Place::LineStart);
                let words = range.start..self.html.out.last_end();
                let has_own_id = || {
                    self.view.source[words.end..range.end].contains('{')
                        && self.view.source[words.end..range.end].contains('#')
                };
                let text = self.heading.take().filter(|_| !words.is_empty() && words.end <= range.end && !has_own_id());
                self.headings.extend(text.map(|text| Heading { range: words, text }));
            }
        }
    }

    fn delimiter(&self, tag: TagEnd, range: &Range<usize>) -> usize {
        if tag == TagEnd::Strong || self.view.bytes[range.clone()].starts_with(b"~~") { 2 } else { 1 }
    }
}

fn is_label(link: LinkType) -> bool {
    matches!(link, LinkType::Shortcut | LinkType::ShortcutUnknown | LinkType::Collapsed | LinkType::CollapsedUnknown)
}
