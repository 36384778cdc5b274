//! Strings that are taken out of a catalogue or of subtitles, translated, and merged back in.

use std::ops::Range;

use super::{message::Accelerator, po};

/// Ends each string. No string holds it.
pub const SEPARATOR: char = '\0';

/// How a string is written back.
#[derive(Debug)]
pub enum Form {
    Po(Option<Accelerator>),
    Json(Option<Accelerator>),
    Cue,
    /// It has no string of its own, and repeats the words of the one with this index.
    Echo(usize),
    /// It has no string, but this text.
    Fixed(Box<str>),
}

#[derive(Debug, Default)]
pub struct Strings {
    /// All of them, decoded.
    pub text: String,
    /// Where each starts in `text`, and in the source.
    starts: Vec<[u32; 2]>,
    /// The bytes of the source that are replaced, in order.
    fields: Vec<(Range<u32>, Form)>,
    /// Whether the fields are written even if no string changed.
    pub is_always_merged: bool,
}

impl Strings {
    /// Adds a string whose translation replaces `field`. Returns its place in `text`.
    pub fn push(&mut self, string: &str, field: Range<usize>, form: Form) -> Range<usize> {
        let start = self.text.len();
        self.text += string;
        self.text.push(SEPARATOR);
        self.starts.push([start as u32, field.start as u32]);
        self.replace(field, form);
        start..start + string.len()
    }

    /// Adds a field that has no string.
    pub fn replace(&mut self, field: Range<usize>, form: Form) {
        self.fields.push((field.start as u32..field.end as u32, form));
    }

    pub fn fix(&mut self, field: Range<usize>, text: &str) {
        self.replace(field, Form::Fixed(text.into()));
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// Where the string that holds this byte of `text` is in the source.
    pub fn origin(&self, at: usize) -> usize {
        self.starts[self.starts.partition_point(|[start, _]| *start as usize <= at) - 1][1] as usize
    }

    /// The source with the strings of `translated`, which is `text` after its edits.
    pub fn merge(&self, source: &str, translated: &str) -> String {
        if translated == self.text && !self.is_always_merged {
            return source.to_owned();
        }
        let strings: Vec<&str> = translated.split(SEPARATOR).collect();
        let mut next = self.text.split(SEPARATOR).zip(&strings);
        let (mut out, mut done) = (String::with_capacity(source.len()), 0);
        for (field, form) in &self.fields {
            let raw = &source[field.start as usize..field.end as usize];
            out += &source[std::mem::replace(&mut done, field.end as usize)..field.start as usize];
            let (old, new) = match form {
                Form::Echo(index) => ("", &strings[*index]),
                Form::Fixed(_) => ("", &""),
                _ => next.next().expect("a translation keeps its separators"),
            };
            match form {
                Form::Fixed(text) => out += text,
                Form::Cue | Form::Echo(_) => out += new,
                Form::Po(accelerator) => out += &po::quote(&Accelerator::put_back(*accelerator, new)),
                Form::Json(_) if old == *new => out += raw,
                Form::Json(accelerator) => {
                    out += &serde_json::Value::from(Accelerator::put_back(*accelerator, new)).to_string()
                }
            }
        }
        out + &source[done..]
    }
}
