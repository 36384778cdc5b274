//! Writes text into a format so that it stays text.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Escape {
    None,
    Html,
    /// The value of an attribute, which may have had no quotes.
    Attribute {
        add_quotes: bool,
    },
    Markdown,
    /// SubRip has no escapes, but a cue must not look like a timing.
    SubRip,
    Po,
    /// No prose, but this text.
    Fixed(String),
}

impl Escape {
    /// What a slot starts with, and unless it is fixed also ends with.
    pub fn edge(&self) -> &str {
        match self {
            Self::Attribute { add_quotes: true } => "\"",
            Self::Fixed(text) => text,
            _ => "",
        }
    }

    /// `raw` is the source that the text replaces.
    pub fn write(&self, text: &str, starts_line: bool, raw: &str, out: &mut String) {
        let replace = |out: &mut String, table: &[(char, &str)]| {
            for c in text.chars() {
                match table.iter().find(|(special, _)| *special == c) {
                    Some((_, escaped)) => out.push_str(escaped),
                    None => out.push(c),
                }
            }
        };
        let html =
            [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\u{a0}', "&nbsp;"), ('"', "&quot;"), ('\'', "&#39;")];
        match self {
            Self::None | Self::Fixed(_) => out.push_str(text),
            Self::Html => replace(out, &html[..4]),
            Self::Attribute { .. } => replace(out, &html),
            Self::Markdown => markdown(text, starts_line, raw, out),
            Self::SubRip => out.push_str(&text.replace("-->", "→")),
            Self::Po => replace(out, &super::po::ESCAPES),
        }
    }
}

fn markdown(text: &str, starts_line: bool, raw: &str, out: &mut String) {
    let mut is_first = starts_line;
    for word in text.split_inclusive(' ') {
        // A bare address is a link on GitHub only as it stands.
        let address = word.trim_end_matches([' ', '.', ',', ')']);
        if (address.contains("://") || address.contains('@'))
            && !address.contains(['<', '\\', '[', '`', '*'])
            && raw.contains(address)
        {
            out.push_str(word);
            is_first = false;
            continue;
        }
        for (at, c) in word.char_indices() {
            let (before, after) = (&word[..at], &word[at + c.len_utf8()..]);
            let is_special = match c {
                '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
                '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
                '&' => after.contains(';'),
                '$' => !raw.contains('$') || raw.contains("\\$"),
                '#' => at == 0 && after.trim_start_matches('#').trim().is_empty(),
                '>' | '-' | '+' | '=' | ':' => is_first && at == 0,
                '.' | ')' => {
                    is_first && at > 0 && before.bytes().all(|byte| byte.is_ascii_digit()) && after.trim().is_empty()
                }
                _ => false,
            };
            match c {
                '\n' | '\r' => out.push_str(&format!("&#{};", c as u32)),
                ' ' | '\t' if is_first && at == 0 => out.push_str(&format!("&#{};", c as u32)),
                _ => out.extend(is_special.then_some('\\').into_iter().chain([c])),
            }
        }
        is_first = false;
    }
}
