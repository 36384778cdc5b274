//! HTML, from the tokens of html5gum.

use std::ops::Range;

use html5gum::{
    Span, Tokenizer,
    emitters::callback::{CallbackEmitter, CallbackEvent},
};

use super::{Escape, MAX_NESTING, Parsed, Slot, inline::Inline, too_deep};
use crate::{prose::TagKind, text::place};

/// Elements within a sentence. Any other ends it.
const INLINE: &str = "a abbr acronym b bdi bdo big cite code data del dfn em font i img input ins kbd label mark math nobr q \
    s samp small span strike strong sub sup svg time tt u var wbr";
/// Elements whose content is no prose.
const NO_PROSE: &str = "code iframe kbd math noembed noscript plaintext pre samp script style svg textarea tt var xmp";
const VOID: &str = "area base br col embed hr img input link meta param source track wbr";
/// Elements that the next of their like ends.
const SELF_ENDING: &str = "dd dt li option p rp rt td th tr";
const PROSE_ATTRIBUTES: &str = "alt aria-label placeholder title";

fn among(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known == name)
}

pub fn holds_no_prose(element: &str) -> bool {
    among(NO_PROSE, element)
}

pub fn is_void(element: &str) -> bool {
    among(VOID, element)
}

#[derive(Default)]
struct Element {
    name: String,
    start: usize,
    /// Each attribute's name, value, and the place of that.
    attributes: Vec<(String, String, Range<usize>)>,
}

#[derive(Default)]
struct Parser<'a> {
    source: &'a str,
    slots: Vec<Slot>,
    inline: Inline,
    /// The start tag being read.
    tag: Element,
    open: Vec<String>,
    /// The depth and the start of the element that is being left as it is.
    skipped: Option<(usize, usize)>,
}

pub fn parse(source: &str) -> Parsed {
    let mut parser = Parser { source, ..Parser::default() };
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
        parser.take(event, span.start..span.end).err()
    });
    emitter.naively_switch_states(true);
    if let Some(Ok(fault)) = Tokenizer::new_with_emitter(source, emitter).next() {
        return Err(fault);
    }
    parser.end_run();
    Ok(parser.slots)
}

impl Parser<'_> {
    fn take(&mut self, event: CallbackEvent<'_>, span: Range<usize>) -> Parsed<()> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match event {
            CallbackEvent::OpenStartTag { name } => {
                self.tag = Element { name: text(name), start: span.start, attributes: Vec::new() }
            }
            CallbackEvent::AttributeName { name } => self.tag.attributes.push((text(name), String::new(), 0..0)),
            CallbackEvent::AttributeValue { value } => {
                if let Some(attribute) = self.tag.attributes.last_mut() {
                    (attribute.1, attribute.2) = (text(value), span);
                }
            }
            CallbackEvent::CloseStartTag { self_closing } => return self.start_tag(span.end, self_closing),
            CallbackEvent::EndTag { name } => self.end_tag(&text(name), span),
            CallbackEvent::Error(html5gum::Error::EofInTag) => {
                return Err((self.tag.start, "the file ends inside a tag".into()));
            }
            CallbackEvent::Error(_) => {}
            _ if self.skipped.is_some() => {}
            CallbackEvent::String { value } => self.text(&text(value), span),
            CallbackEvent::Comment { .. } if self.inline.end().is_some() => self.inline.tag(TagKind::Mark, "", span),
            _ => self.end_run(),
        }
        Ok(())
    }

    fn end_run(&mut self) {
        self.slots.extend(self.inline.finish(Escape::Html));
    }

    fn text(&mut self, text: &str, span: Range<usize>) {
        let is_space = |c: char| c.is_ascii_whitespace();
        let words = place(self.source, self.source[span].trim_matches(is_space));
        for (index, word) in text.split(is_space).enumerate() {
            if index > 0 {
                self.inline.space();
            }
            if !word.is_empty() {
                self.inline.text(word, words.clone());
            }
        }
    }

    /// Closes the elements from `depth` on, at `end` in the source.
    fn close_to(&mut self, depth: usize, end: usize) {
        if let Some((own, start)) = self.skipped.take_if(|(own, _)| *own >= depth)
            && among(INLINE, &self.open[own])
        {
            self.inline.object(start..end);
        }
        self.open.truncate(depth);
    }

    fn start_tag(&mut self, end: usize, self_closing: bool) -> Parsed<()> {
        let Element { name, start, attributes } = std::mem::take(&mut self.tag);
        if among(SELF_ENDING, &name) {
            let siblings =
                self.open.iter().rev().take_while(|open| among(SELF_ENDING, open) || among(INLINE, open)).count();
            let first = self.open.len() - siblings;
            let own = self.open[first..].iter().rposition(|open| *open == name);
            own.into_iter().for_each(|own| self.close_to(first + own, start));
        }
        let is_kept = |(name, value, _): &(String, String, _)| {
            (name == "translate" && value.eq_ignore_ascii_case("no"))
                || (name == "class" && among(value, "notranslate"))
        };
        let (is_kept, is_empty) = (attributes.iter().any(is_kept), self_closing || is_void(&name));
        if self.skipped.is_none() {
            if !is_kept {
                attributes.into_iter().for_each(|attribute| self.attribute(&name, attribute));
            }
            if !is_empty && (is_kept || holds_no_prose(&name)) {
                self.skipped = Some((self.open.len(), start));
            }
            match name.as_str() {
                "br" => self.inline.tag(TagKind::Break, "\n", start..end),
                "wbr" => self.inline.tag(TagKind::Mark, "", start..end),
                _ if !among(INLINE, &name) => self.end_run(),
                _ if is_empty => self.inline.object(start..end),
                _ if self.skipped.is_none() => self.inline.open(&name, start..end),
                _ => {}
            }
        }
        self.open.extend((!is_empty).then_some(name));
        if self.open.len() > MAX_NESTING { Err(too_deep(start)) } else { Ok(()) }
    }

    fn attribute(&mut self, element: &str, (name, value, span): (String, String, Range<usize>)) {
        let add_quotes = !self.source[..span.start].ends_with(['"', '\'']);
        let charset = if name == "charset" {
            Some(0)
        } else {
            value.to_ascii_lowercase().strip_prefix("text/html;").and_then(|_| value.find('=')).map(|at| at + 1)
        };
        if among(PROSE_ATTRIBUTES, &name) && !value.is_empty() {
            self.slots.push(Slot::plain(span, value, Escape::Attribute { add_quotes }));
        } else if let Some(at) = charset.filter(|&at| {
            element == "meta"
                && value.len() == span.len()
                && at < value.len()
                && !value[at..].eq_ignore_ascii_case("utf-8")
        }) {
            // The output is UTF-8, whatever the input was.
            self.slots.push(Slot::fixed(span.start + at..span.end, "utf-8"));
        }
    }

    fn end_tag(&mut self, name: &str, span: Range<usize>) {
        let depth = self.open.iter().rposition(|open| open == name);
        let is_within = self.skipped.is_some_and(|(own, _)| depth.is_none_or(|depth| depth >= own));
        depth.into_iter().for_each(|depth| self.close_to(depth, if is_within { span.end } else { span.start }));
        match among(INLINE, name) {
            _ if is_within => {}
            true => self.inline.close(name, span, None),
            false => self.end_run(),
        }
    }
}
