//! What a format's reader says about each stretch of bytes.

use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    /// Narrow, since a document may have a token for every few bytes.
    start: u32,
    end: u32,
}

impl Token {
    pub fn new(kind: Kind, range: Range<usize>) -> Self {
        Self { kind, start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Text,
    /// One character in another spelling, such as `&amp;`, `\*` or `&&`.
    Escaped,
    /// Text that a translation must have as often as its source does.
    Counted,
    /// White space that stands for one space.
    Space,
    Open(Pair),
    Close(Pair),
    /// Takes a word's place, as code does.
    Object,
    /// Takes a number's place. Unless it is zero, this is a value that gives the right plural.
    Number(u8),
    /// A picture or a field: an object among words, but no part of a sentence that it starts or ends.
    Figure,
    /// A superscript or a subscript, which may make a formula of the word before it.
    Script,
    /// A footnote's mark, which follows its word.
    Note,
    /// Belongs to the element before it, as an attribute list does.
    Suffix,
    /// Ends a sentence, and keeps its place.
    Break,
    /// Lies between two cues of one sentence.
    CueBreak,
    /// A line break that may move or go.
    Wrap,
    /// Takes no place, as a comment does.
    Mark,
    /// The edge of a block of this type. Only a fragment that is read back has them.
    Block(u8),
}

impl Kind {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Escaped | Self::Counted)
    }

    pub fn is_object(self) -> bool {
        matches!(self, Self::Object | Self::Number(_))
    }
}

/// What a pair of tags makes of the words between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pair {
    Link,
    /// A Markdown link whose text is also its label.
    Label,
    /// Markdown's emphasis, whose marks depend on their neighbours.
    Emphasis,
    Other,
}

impl Pair {
    pub fn is_link(self) -> bool {
        matches!(self, Self::Link | Self::Label)
    }
}

/// The rules by which a run of tokens is written and read back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// No rules, for `--raw`.
    Verbatim,
    Text,
    Html,
    /// An attribute's value, in this quote or in none.
    Attribute(Option<u8>),
    /// `in_html` if a reader may take it for HTML, in which backslashes escape nothing.
    Markdown {
        place: Place,
        in_html: bool,
    },
    Cue {
        is_vtt: bool,
    },
    Message(Dialect),
}

/// Where in a Markdown block a run starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    LineStart,
    Heading,
    /// After other markup on its line, as in a table's cell.
    Inline,
    /// The title of an admonition or a tab, which may be in quotes.
    Title,
}

/// How a program formats one of its strings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Dialect {
    pub printf: Printf,
    /// Whether `#` is a number, as in a branch of an ICU plural.
    pub in_plural: bool,
    /// Unless it is zero, a count for which this plural form is chosen.
    pub count: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Printf {
    /// Nothing says whether it is a printf string.
    #[default]
    Unknown,
    /// It is one, and its arguments come in a fixed order.
    InOrder,
    /// It is one, and `%2$d` may change their order.
    Positional,
}
