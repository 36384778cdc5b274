//! A page as CommonMark's parser is shown it: of the same length, with the syntax of other dialects
//! masked, or turned into CommonMark that has the same blocks.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::{EXTENSIONS, blocks, inlines};
use crate::{
    document::{
        html, lines,
        template::{Hidden, Mask, masks_in},
        token::Kind,
    },
    prose::shifted,
};

pub struct View<'a> {
    pub source: &'a str,
    /// Where the page starts, after its front matter.
    start: usize,
    pub bytes: Vec<u8>,
    pub masks: Vec<Mask>,
    /// Where Markdown goes on inside of tags: all of MDX, and HTML blocks that seem to hold some.
    mixed: Vec<Range<usize>>,
    /// The tags there, which the parser is not shown, and whether each has its line to itself.
    pub tags: Vec<(Range<usize>, bool)>,
    /// The labels of the link definitions that the parser is not shown.
    pub definitions: Vec<Range<usize>>,
    pub is_mdx: bool,
}

/// Whether any of some ranges, in order and apart, holds a byte.
pub fn holding(ranges: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|range| range.end <= at)).filter(|range| range.start <= at)
}

impl<'a> View<'a> {
    /// `is_mixed` if all of it is known to lie among tags.
    pub fn new(source: &'a str, start: usize, is_mdx: bool, is_mixed: bool) -> Self {
        let (masks, mixed, tags, definitions) = Default::default();
        let mut view = Self { source, start, bytes: source.into(), masks, mixed, tags, definitions, is_mdx };
        blocks::mask(&mut view, start);
        if !is_mdx && (source.contains('<') || inlines::SCRIPT_LINE.is_match(source)) {
            view.find_html();
        }
        if view.is_mdx || is_mixed {
            view.mixed = std::iter::once(start..source.len()).collect();
            view.masks.retain(|mask| mask.hides != Hidden::Token(Kind::Break));
        }
        view.mixed.clone().into_iter().for_each(|range| view.dedent(range));
        if inlines::may_have_any(&source[start..]) || !view.mixed.is_empty() || !view.definitions.is_empty() {
            let [code, html] = view.find_code();
            view.definitions.retain(|label| holding(&code, label.start).is_none());
            inlines::mask(&mut view, start, &code, &html);
            view.settle_masks();
            view.mask_tags(&code, &html);
        }
        view.settle_masks();
        view
    }

    /// The parser's input, and where it starts in the source.
    pub fn text(&self) -> (Cow<'_, str>, usize) {
        (String::from_utf8_lossy(&self.bytes[self.start..]), self.start)
    }

    pub fn is_mixed(&self, at: usize) -> bool {
        holding(&self.mixed, at).is_some()
    }

    /// Shows `start` in place of some bytes, and then full stops or letters, which mean nothing.
    pub fn hide(&mut self, range: Range<usize>, start: &str, hides: Hidden) {
        let filler = if matches!(hides, Hidden::Token(Kind::Object | Kind::Figure)) { b'x' } else { b'.' };
        self.bytes[range.clone()].fill(filler);
        self.bytes[range.start..][..start.len()].copy_from_slice(start.as_bytes());
        self.masks.push(Mask { range, hides });
    }

    /// Whether only indentation or quote marks come before some bytes on their line, and nothing after.
    pub fn fills_its_line(&self, range: &Range<usize>) -> bool {
        let before = self.source[self.start..range.start].trim_end_matches([' ', '\t', '>']);
        let is_line_start = before.is_empty() || before.ends_with(['\n', '\r']);
        let after = self.source[range.end..].trim_start_matches([' ', '\t']);
        is_line_start && range.len() > 2 && (after.is_empty() || after.starts_with(['\n', '\r']))
    }

    fn settle_masks(&mut self) {
        self.masks.sort_by_key(|mask| (mask.range.start, std::cmp::Reverse(mask.range.end)));
        self.masks.dedup_by(|next, last| next.range.start < last.range.end);
    }

    fn each_event(text: &str, start: usize, mut take: impl FnMut(Event<'_>, Range<usize>)) {
        Parser::new_ext(text, EXTENSIONS)
            .into_offset_iter()
            .for_each(|(event, range)| take(event, shifted(&range, start)));
    }

    /// Finds the HTML blocks that hold Markdown, and the `import` lines that show a page to be MDX.
    fn find_html(&mut self) {
        static HOLDS_MARKDOWN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)\smarkdown[\s=>]|</?[A-Z][a-z]|</?>|\]\(|\*\*|`|^\s*(?:[-*] |[0-9]+\. |#+ |!!!|:::)")
                .expect("it is valid")
        });
        let ((text, start), source) = (self.text(), self.source);
        let (mut mixed, mut quote_marks, mut is_mdx, mut done) = (Vec::new(), Vec::new(), false, None);
        Self::each_event(&text, start, |event, range| match event {
            Event::Start(Tag::Paragraph) => {
                is_mdx |= inlines::SCRIPT_LINE.find(&source[range]).is_some_and(|it| it.start() == 0)
            }
            Event::Start(Tag::HtmlBlock) => {
                let is_mixed = !is_raw_html(&source[range.clone()]) && HOLDS_MARKDOWN.is_match(&source[range.clone()]);
                done = (!is_mixed).then_some(range.start);
                mixed.extend(is_mixed.then_some(range));
            }
            Event::Html(_) => {
                let gap = done.map(|done| done..range.start.max(done)).filter(|gap| source[gap.clone()].contains('>'));
                quote_marks.extend(gap.map(|range| Mask { range, hides: Hidden::Token(Kind::Break) }));
                done = done.and(Some(range.end));
            }
            _ => {}
        });
        (self.mixed, self.is_mdx) = (mixed, is_mdx);
        self.masks.extend(quote_marks);
    }

    /// Among tags, indentation makes no code. It is moved to the end of the line before, so that every
    /// other byte keeps its place.
    fn dedent(&mut self, range: Range<usize>) {
        static LIST_MARKER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:[0-9]{1,4}[.)]|[-*+])[ \t]+").expect("it is valid"));
        let source = self.source;
        let column = range.start - source[..range.start].rfind('\n').map_or(self.start, |at| at + 1).min(range.start);
        let first = range.start + source[range.clone()].bytes().take_while(|byte| *byte == b' ').count();
        let kept = if self.is_mdx { 0 } else { column + first - range.start };
        for line in lines(&source[range.clone()]).map(|line| shifted(&line, range.start)) {
            let mut content = line.end - source[line.clone()].trim_start_matches([' ', '\t']).len();
            // Without their nesting, only bullets can follow a paragraph, and no item can hold a fence.
            if let Some(marker) = LIST_MARKER.find(&source[content..line.end]).filter(|_| self.is_mdx) {
                let marker = content..content + marker.end();
                let starts_fence = ["```", "~~~"].iter().any(|fence| source[marker.end..].starts_with(fence));
                self.bytes[marker.clone()].fill(b' ');
                match starts_fence || marker.len() > 5 {
                    true => content = marker.end,
                    false => self.bytes[marker.start] = b'-',
                }
            }
            let ending = if source[..line.start].ends_with("\r\n") { "\r\n" } else { "\n" };
            if content > line.start + kept && line.start > range.start && source[..line.start].ends_with(ending) {
                let old_end = line.start - ending.len();
                let start = old_end - usize::from(source[..old_end].ends_with('\\'));
                self.bytes[start..content].fill(b' ');
                self.bytes[content - kept - ending.len()..content - kept].copy_from_slice(ending.as_bytes());
            }
        }
    }

    /// The places of code, and of HTML blocks. Where Markdown goes on inside of tags, those start none.
    fn find_code(&self) -> [Vec<Range<usize>>; 2] {
        let mut bytes = self.bytes.clone();
        for range in &self.mixed {
            let tags = self.source[range.clone()].match_indices('<').map(|(at, _)| range.start + at);
            tags.filter(|&at| !is_raw_html(&self.source[at..])).for_each(|at| bytes[at] = b'x');
        }
        let [mut code, mut html] = Default::default();
        Self::each_event(&String::from_utf8_lossy(&bytes[self.start..]), self.start, |event, range| match event {
            Event::Start(Tag::CodeBlock(_)) | Event::Code(_) => Vec::push(&mut code, range),
            Event::Start(Tag::HtmlBlock) => Vec::push(&mut html, range),
            _ => {}
        });
        [code, html]
    }

    fn mask_tags(&mut self, code: &[Range<usize>], html: &[Range<usize>]) {
        static TAGS: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
            let tag = r#"</?[A-Za-z][\w.-]*(?:\s(?:"[^"<]*"|'[^'<]*'|[^<>"'])*)?/?>"#;
            regex::bytes::Regex::new(&format!(r"(?-u){tag}(?:[ \t]*{tag})*")).expect("it is valid")
        });
        let masked = html::masked(self.source, &self.masks);
        for region in self.mixed.clone() {
            for range in TAGS.find_iter(&masked[region.clone()]).map(|found| shifted(&found.range(), region.start)) {
                let is_text = self.source[..range.start].ends_with('\\') || self.source[..range.start].ends_with("](");
                let is_hidden = !masks_in(&self.masks, &(range.start..range.start + 1)).is_empty();
                if is_text || is_hidden || holding(code, range.start).or(holding(html, range.start)).is_some() {
                    continue;
                }
                let is_alone = self.fills_its_line(&range);
                self.bytes[range.clone()].fill(b'.');
                if is_alone {
                    self.bytes[range.start..][..2].copy_from_slice(b"# ");
                }
                self.tags.push((range, is_alone));
            }
        }
    }
}

/// Whether HTML starts with an element or a comment whose content is no Markdown in any dialect.
pub fn is_raw_html(html: &str) -> bool {
    let html = html.trim_start().as_bytes();
    let starts_with =
        |start: &&str| html.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()));
    ["<!--", "<pre", "<script", "<style", "<textarea"].iter().any(starts_with) && !html[1].is_ascii_uppercase()
}
