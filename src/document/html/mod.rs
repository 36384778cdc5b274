//! HTML, from the tokens of html5gum. Markdown's reader uses it for the HTML in a page.

mod amendments;
mod elements;
mod references;
mod scope;

use std::{borrow::Cow, ops::Range};

use elements::{Attribute, StartTag, ends_itself, holds_text, is_block, is_phrase, is_void};
use html5gum::{
    Span, Tokenizer,
    emitters::callback::{CallbackEmitter, CallbackEvent},
};
use references::text_with_maths;
pub use references::{decode_references, text_with_references};
use scope::{Languages, Scope};

use super::{
    MAX_NESTING, Parsed, Purpose,
    collector::Collector,
    layout::Found,
    template::{Hidden, Mask, Templates, after_front_matter, masks_in},
    token::{Kind, Pair, Place, Syntax},
    too_deep,
};

const TEMPLATE_LIMITS: [&str; 2] = ["</script", "</style"];

pub fn parse(source: &str, purpose: &Purpose) -> Parsed<Found> {
    let mut out = Collector::new(source, Syntax::Html);
    let mut found = read(&mut out, after_front_matter(source), purpose)?;
    found.amendments.extend(amendments::xml_encoding(source));
    Ok(Found { runs: out.finish(), ..found })
}

pub fn read_fragment(out: &mut Collector<'_>) -> Parsed<()> {
    read(out, 0, &Purpose::default()).map(drop)
}

fn read(out: &mut Collector<'_>, start: usize, purpose: &Purpose) -> Parsed<Found> {
    let source = out.source;
    let masks = Templates::new(source, &TEMPLATE_LIMITS).masks(start);
    let view = masked(source, &masks);
    let mut reader = Reader::new(out, &view, &masks, purpose);
    match reader.out.syntax() {
        Syntax::Attribute(_) => reader.text(start..source.len()),
        _ => reader.feed(start..source.len())?,
    }
    reader.close_to(0, source.len());
    Ok(reader.found)
}

/// The source as the tokenizer sees it, with letters in place of what is masked.
pub fn masked<'a>(source: &'a str, masks: &[Mask]) -> Cow<'a, [u8]> {
    let mut view = Cow::Borrowed(source.as_bytes());
    masks.iter().for_each(|mask| view.to_mut()[mask.range.clone()].fill(b'x'));
    view
}

/// What the HTML is a part of.
#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Page,
    MarkdownBlock,
    MarkdownParagraph,
}

struct Element {
    name: String,
    host: Host,
    scope: Scope,
}

pub struct Reader<'a, 'source> {
    pub out: &'a mut Collector<'source>,
    pub host: Host,
    /// Its amendments and warnings.
    pub found: Found,
    view: &'a [u8],
    masks: &'a [Mask],
    purpose: &'a Purpose,
    languages: Languages,
    tag: StartTag,
    open: Vec<Element>,
    /// The depth, the start and the kind of the inline element that is being kept whole.
    kept: Option<(usize, usize, Kind)>,
}

impl<'a, 'source> Reader<'a, 'source> {
    pub fn new(out: &'a mut Collector<'source>, view: &'a [u8], masks: &'a [Mask], purpose: &'a Purpose) -> Self {
        let (found, tag, open) = Default::default();
        Self {
            out,
            host: Host::Page,
            found,
            view,
            masks,
            purpose,
            languages: Languages::new(purpose.from.as_deref()),
            tag,
            open,
            kept: None,
        }
    }

    /// Reads some of the source as HTML.
    pub fn feed(&mut self, range: Range<usize>) -> Parsed<()> {
        let view = &self.view[range.clone()];
        let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
            self.take(event, range.start + span.start..range.start + span.end).err()
        });
        emitter.naively_switch_states(true);
        Tokenizer::new_with_emitter(view, emitter).flatten().next().map_or(Ok(()), Err)
    }

    /// Whether text is prose here.
    pub fn is_reading(&self) -> bool {
        self.kept.is_none() && self.open.last().is_none_or(|element| element.scope.is_prose())
    }

    /// Whether this place lies in a paragraph, a list or a table that is soon closed.
    pub fn is_amid_text(&self, at: usize) -> bool {
        let rest = &self.out.source[at..];
        let is_closed = |name: &str| rest[..rest.floor_char_boundary(4096)].contains(&format!("</{name}>"));
        self.open.last().is_some_and(|last| holds_text(&last.name) && is_closed(&last.name))
    }

    pub fn push(&mut self, kind: Kind, range: Range<usize>) {
        if self.is_reading() {
            self.out.push(kind, range);
        }
    }

    /// Adds text, and whatever is masked in it.
    pub fn text(&mut self, range: Range<usize>) {
        if self.is_reading() {
            self.masked_text(range);
        }
    }

    fn masked_text(&mut self, range: Range<usize>) {
        let mut done = range.start;
        for mask in masks_in(self.masks, &range) {
            self.plain_text(done..mask.range.start.max(done));
            done = mask.range.end;
            match (mask.hides, self.out.syntax()) {
                (Hidden::Token(kind), _) => self.out.push(kind, mask.range.clone()),
                (hidden, Syntax::Markdown { in_html, .. }) => {
                    let place = if hidden == Hidden::TitleStart { Place::Title } else { Place::LineStart };
                    self.out.start(Syntax::Markdown { place, in_html });
                }
                _ => self.out.push(Kind::Break, mask.range.clone()),
            }
        }
        self.plain_text(done.min(range.end)..range.end);
    }

    fn plain_text(&mut self, range: Range<usize>) {
        match self.out.syntax() {
            _ if range.is_empty() => {}
            Syntax::Markdown { .. } => self.out.text(range),
            _ => text_with_maths(self.out, range),
        }
    }

    /// Closes what a paragraph of Markdown has left open.
    pub fn end_paragraph(&mut self, end: usize) {
        let depth = self.open.iter().position(|element| element.host == Host::MarkdownParagraph);
        depth.into_iter().for_each(|depth| self.close_to(depth, end));
    }

    fn take(&mut self, event: CallbackEvent<'_>, span: Range<usize>) -> Parsed<()> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match event {
            CallbackEvent::OpenStartTag { name } => {
                self.tag = StartTag { name: text(name), range: span, attributes: Vec::new() }
            }
            CallbackEvent::AttributeName { name } if self.tag.attributes.len() < MAX_NESTING => {
                self.tag.attributes.push(Attribute { name: text(name), value: String::new(), range: 0..0 })
            }
            CallbackEvent::AttributeValue { value } => {
                if let Some(attribute) = self.tag.attributes.last_mut().filter(|last| last.range.is_empty()) {
                    (attribute.value, attribute.range) = (text(value), span);
                }
            }
            CallbackEvent::CloseStartTag { self_closing } => {
                self.tag.range.end = span.end;
                let tag = std::mem::take(&mut self.tag);
                return self.start_tag(tag, self_closing);
            }
            CallbackEvent::EndTag { name } => self.end_tag(&text(name), span),
            CallbackEvent::Error(html5gum::Error::EofInTag) if self.host == Host::Page => {
                return Err((self.tag.range.start, "the file ends inside a tag".into()));
            }
            CallbackEvent::Error(_) | CallbackEvent::AttributeName { .. } => {}
            // The tokenizer reads it as a browser that runs scripts does.
            CallbackEvent::String { .. } if self.is_in_outermost("noscript") => {
                self.open.push(Element { name: "noscript".into(), ..self.open[self.open.len() - 1] });
                let depth = self.open.len() - 1;
                _ = self.feed(span.clone());
                self.close_to(depth, span.end);
            }
            CallbackEvent::String { .. } => self.text(span),
            _ => self.push(Kind::Mark, span),
        }
        Ok(())
    }

    fn is_in_outermost(&self, name: &str) -> bool {
        self.open.last().is_some_and(|last| last.name == name)
            && self.open.iter().filter(|element| element.name == name).count() == 1
    }

    /// Closes the elements from `depth` on, at `end` in the source.
    fn close_to(&mut self, depth: usize, end: usize) {
        self.open.truncate(depth);
        if let Some((_, start, kind)) = self.kept.take_if(|(own, ..)| *own >= depth) {
            self.push(kind, start..end);
        }
    }

    /// A block's tag ends the run, unless that is Markdown's, which is read back whole.
    fn block_tag(&mut self, range: Range<usize>) {
        match self.host {
            _ if self.kept.is_some() => {}
            Host::MarkdownParagraph => self.out.push(Kind::Break, range),
            _ => self.out.end_run(),
        }
    }

    /// What a tag is if it has no partner. In Markdown, `<name>` is more often a word than a tag.
    fn alone(&self, name: &str) -> Kind {
        if self.host == Host::MarkdownParagraph && !is_phrase(name) { Kind::Object } else { Kind::Break }
    }

    fn start_tag(&mut self, tag: StartTag, self_closing: bool) -> Parsed<()> {
        let (name, range) = (tag.name.as_str(), tag.range.clone());
        if ends_itself(name) {
            let is_sibling = |open: &&Element| ends_itself(&open.name) || !is_block(&open.name);
            let own = self.open.iter().rev().take_while(is_sibling).position(|open| open.name == name);
            own.into_iter().for_each(|own| self.close_to(self.open.len() - 1 - own, range.start));
        }
        // A value in JSX's braces is masked as one without quotes, which would take in the slash.
        let is_empty = self_closing || self.out.source[..range.end].ends_with("}/>") || is_void(name);
        let mut scope = self.open.last().map_or(Scope::default(), |parent| parent.scope);
        if !self.out.is_fragment && !scope.is_code {
            scope = self.languages.scope_of(self.out.source, &tag, scope);
            if self.kept.is_none() {
                self.attributes(&tag, scope);
            }
        }
        let was_reading = self.is_reading();
        match name {
            _ if is_block(name) => self.block_tag(range.clone()),
            "br" => self.push(Kind::Break, range.clone()),
            "wbr" | "source" => self.push(Kind::Mark, range.clone()),
            _ if is_empty => self
                .push(if is_void(name) || name.contains("icon") { Kind::Figure } else { Kind::Object }, range.clone()),
            _ if was_reading => match self.kept_as(&tag, scope.is_prose()) {
                Some(kind) => self.kept = Some((self.open.len(), range.start, kind)),
                None => self.out.open(name, range.clone(), self.alone(name)),
            },
            _ => self.block_tag(range.clone()),
        }
        let element = Element { name: tag.name, host: self.host, scope };
        self.open.extend((!is_empty).then_some(element));
        if self.open.len() > MAX_NESTING { Err(too_deep(range.start)) } else { Ok(()) }
    }

    /// What an inline element is if it is to be kept whole.
    fn kept_as(&self, tag: &StartTag, is_prose: bool) -> Option<Kind> {
        let rest = &self.out.source[tag.range.end..];
        match tag.name.as_str() {
            _ if self.out.is_fragment => None,
            name if name == "svg" || tag.is_icon(rest) => Some(Kind::Figure),
            "sub" | "sup" => script_kind(&rest[..rest.floor_char_boundary(1024)], &tag.name),
            _ => None,
        }
        .or((!is_prose).then_some(Kind::Object))
    }

    fn attributes(&mut self, tag: &StartTag, scope: Scope) {
        let source = self.out.source;
        self.found.amendments.extend(amendments::charset(source, tag));
        if tag.is_root() && tag.translate() == Some(false) {
            let warning = "the whole page is marked as not to be translated, so it is left as it was";
            self.found.warnings.push((tag.range.start, warning.into()));
        }
        if !scope.is_wanted() {
            return;
        }
        let is_component = source[tag.range.start + 1..].starts_with(char::is_uppercase) && self.host != Host::Page;
        for Attribute { name, range, .. } in tag.attributes.iter().filter(|attribute| !attribute.range.is_empty()) {
            if tag.is_prose(name, is_component) {
                let quote = source[..range.start].bytes().next_back().filter(|byte| b"\"'".contains(byte));
                let outer = self.out.suspend(Syntax::Attribute(quote));
                self.masked_text(range.clone());
                self.out.resume(outer);
            }
        }
        let to = self.purpose.to.as_ref().filter(|_| is_block(&tag.name) || is_phrase(&tag.name));
        self.found.amendments.extend(to.into_iter().flat_map(|to| amendments::language(source, tag, to)));
        self.found.amendments.extend(amendments::option_value(source, tag));
    }

    fn end_tag(&mut self, name: &str, range: Range<usize>) {
        let depth = self.open.iter().rposition(|open| open.name == name);
        let is_within = self.kept.is_some_and(|(own, ..)| depth.is_none_or(|depth| depth >= own));
        let was_reading = self.is_reading();
        depth.into_iter().for_each(|depth| self.close_to(depth, if is_within { range.end } else { range.start }));
        match name {
            _ if is_within => {}
            _ if is_block(name) || (!was_reading && !self.is_reading()) => self.block_tag(range),
            "a" => self.out.close(name, range, Pair::Link, Kind::Break),
            _ => self.out.close(name, range, Pair::Other, self.alone(name)),
        }
    }
}

/// What a superscript or a subscript is, by the source after its start tag. A long one is prose.
fn script_kind(rest: &str, name: &str) -> Option<Kind> {
    let content = &rest[..rest.to_ascii_lowercase().find(&format!("</{name}"))?];
    let text: String = content.split('<').map(|part| part.rsplit('>').next().unwrap_or_default()).collect();
    let is_note = content.contains("<a") || text.trim_start().starts_with(['[', '*', '†']) || text.starts_with("&#91;");
    (text.split_whitespace().filter(|word| word.len() > 2).count() < 3).then_some(if is_note {
        Kind::Note
    } else {
        Kind::Script
    })
}
