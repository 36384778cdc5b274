//! gettext catalogues. Empty translations are filled and marked fuzzy; all else stays.

use std::ops::Range;

use super::{Escape, Parsed, Slot, lines, trimmed};

pub const ESCAPES: [(char, &str); 9] = [
    ('\\', "\\\\"),
    ('"', "\\\""),
    ('\n', "\\n"),
    ('\t', "\\t"),
    ('\r', "\\r"),
    ('\u{7}', "\\a"),
    ('\u{8}', "\\b"),
    ('\u{b}', "\\v"),
    ('\u{c}', "\\f"),
];

struct Field<'a> {
    keyword: &'a str,
    text: String,
    /// From the first opening quote to the last closing one, without them.
    range: Range<usize>,
}

#[derive(Default)]
struct Entry<'a> {
    /// Its line of flags.
    flags: Option<Range<usize>>,
    /// Where such a line belongs.
    flags_place: Option<usize>,
    fields: Vec<Field<'a>>,
}

fn unquote(quoted: &str) -> Option<String> {
    let (mut text, mut rest) = (String::new(), quoted.strip_prefix('"')?);
    loop {
        let (plain, special) = rest.split_at(rest.find(['\\', '"'])?);
        text += plain;
        if special.starts_with('"') {
            return (special.len() == 1).then_some(text);
        }
        let (radix, digits, most) = special.strip_prefix("\\x").map_or((8, &special[1..], 3), |digits| (16, digits, 2));
        let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (c, after) = match ESCAPES.iter().find(|(_, escaped)| special.starts_with(escaped)) {
            Some((c, _)) => (*c, &special[2..]),
            None => (char::from_u32(u32::from_str_radix(&digits[..count], radix).ok()?)?, &digits[count..]),
        };
        text.push(c);
        rest = after;
    }
}

pub fn parse(source: &str) -> Parsed {
    let (mut slots, mut entry) = (Vec::new(), Entry::default());
    for line in lines(source).map(|line| trimmed(source, line)).filter(|line| !line.is_empty()) {
        let text = &source[line.clone()];
        let (keyword, quoted) = text.split_at(text.find('"').unwrap_or(text.len()));
        let keyword = keyword.trim_end();
        if entry.has("msgstr") && (text.starts_with('#') || ["msgid", "msgctxt"].contains(&keyword)) {
            std::mem::take(&mut entry).finish(source, &mut slots);
        }
        if text.starts_with('#') {
            match text.get(..2) {
                Some("#,") => entry.flags = Some(line),
                Some("#|") => _ = entry.flags_place.get_or_insert(line.start),
                // An obsolete entry's flags are its own.
                Some("#~") => entry = Entry::default(),
                _ => {}
            }
            continue;
        }
        let is_in_place = match keyword {
            "" => !entry.fields.is_empty(),
            "msgctxt" => entry.fields.is_empty(),
            "msgid" => !entry.has("msgid"),
            _ => {
                entry.has("msgid") && (["msgid_plural", "msgstr"].contains(&keyword) || keyword.starts_with("msgstr["))
            }
        };
        let fault = |cause: &str| (line.start, cause.to_owned());
        let value = unquote(quoted).ok_or_else(|| fault("a string in quotes is expected, with only C's escapes"))?;
        match entry.fields.last_mut() {
            _ if !is_in_place => return Err(fault("this is out of place: an entry is a msgid and then its msgstr")),
            Some(field) if keyword.is_empty() => {
                field.text += &value;
                field.range.end = line.end - 1;
            }
            _ => entry.fields.push(Field { keyword, text: value, range: line.end - quoted.len() + 1..line.end - 1 }),
        }
        entry.flags_place.get_or_insert(line.start);
    }
    if let Some(field) = entry.fields.last().filter(|_| !entry.has("msgstr")) {
        return Err((field.range.start, "the last entry has no msgstr".into()));
    }
    entry.finish(source, &mut slots);
    Ok(slots)
}

impl Entry<'_> {
    fn has(&self, keyword: &str) -> bool {
        self.fields.iter().any(|field| field.keyword.starts_with(keyword))
    }

    fn finish(self, source: &str, slots: &mut Vec<Slot>) {
        let text = |keyword| self.fields.iter().find(|field| field.keyword == keyword).map(|field| &field.text);
        let forms: Vec<&Field<'_>> = self.fields.iter().filter(|field| field.keyword.starts_with("msgstr")).collect();
        let Some(singular) = text("msgid") else { return };
        if singular.is_empty() {
            return slots.extend(forms.iter().filter_map(|header| charset(source, &header.range)));
        }
        let before = slots.len();
        for (index, form) in forms.iter().enumerate().filter(|(_, form)| form.text.is_empty()) {
            // A language with one form uses it for any number.
            let original = text("msgid_plural").filter(|_| index > 0 || forms.len() == 1).unwrap_or(singular);
            slots.push(Slot::plain(form.range.clone(), original.clone(), Escape::Po));
        }
        match (self.flags, self.flags_place) {
            _ if slots.len() == before => {}
            (Some(flags), _) if source[flags.clone()].split(',').any(|flag| flag.trim() == "fuzzy") => {}
            (Some(flags), _) => slots.push(Slot::fixed(flags.start..flags.start + 2, "#, fuzzy,")),
            (None, place) => {
                let place = place.unwrap_or_default();
                let is_crlf = source[place..].split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n"));
                slots.push(Slot::fixed(place..place, if is_crlf { "#, fuzzy\r\n" } else { "#, fuzzy\n" }));
            }
        }
    }
}

/// The output is UTF-8, whatever the input was.
fn charset(source: &str, header: &Range<usize>) -> Option<Slot> {
    let start = header.start + source[header.clone()].find("charset=")? + "charset=".len();
    let name = start..start + source[start..].find(['\\', '"'])?;
    (!source[name.clone()].eq_ignore_ascii_case("utf-8")).then(|| Slot::fixed(name, "UTF-8"))
}
