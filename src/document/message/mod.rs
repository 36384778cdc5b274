//! A program's string: prose with placeholders, tags, and ICU's plurals and selections.

mod accelerator;
mod icu;
mod printf;

use std::{ops::Range, sync::LazyLock};

pub use accelerator::{Accelerator, Accelerators};
pub use printf::{takes_next_argument, with_position};
use regex::Regex;

use super::{
    Purpose,
    collector::Collector,
    html::text_with_references,
    layout::Found,
    plain,
    strings::{Form, Strings},
    template::closing_brace,
    token::{Dialect, Kind, Pair, Printf, Syntax},
};

/// ICU's branches that lie deeper are left as they are.
const DEEPEST_BRANCH: usize = 16;
/// A longer string may be cut into segments, which cannot agree on their arguments' positions.
const LONGEST_REORDERED: usize = 1000;

/// The strings of a catalogue.
#[derive(Default)]
pub struct Messages {
    pub strings: Strings,
    /// The place of each in the strings' text.
    list: Vec<(Range<u32>, Dialect)>,
}

impl Messages {
    /// Adds a string whose translation replaces `field`.
    pub fn add(
        &mut self,
        text: &str,
        field: Range<usize>,
        mut dialect: Dialect,
        accelerators: Accelerators,
        form: fn(Option<Accelerator>) -> Form,
    ) {
        if dialect.printf == Printf::Positional && (text.len() > LONGEST_REORDERED || icu::has_branches(text)) {
            dialect.printf = Printf::InOrder;
        }
        let (text, accelerator) = accelerators.take_out(text);
        let range = self.strings.push(&text, field, form(accelerator));
        self.list.extend((!is_date_pattern(&text)).then_some((range.start as u32..range.end as u32, dialect)));
    }

    pub fn read(self, purpose: &Purpose) -> Found {
        let mut out = Collector::new(&self.strings.text, Syntax::Verbatim);
        for (range, dialect) in self.list {
            let range = range.start as usize..range.end as usize;
            out.start(purpose.or_verbatim(Syntax::Message(dialect)));
            if purpose.raw { out.text(range) } else { read(&mut out, range, dialect) }
        }
        Found { runs: out.finish(), strings: Some(self.strings), ..Found::default() }
    }
}

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(
        r#"(?x)
        {tag} | {directive} | [0-9]*%% | '' | && | \$\$
        # Markdown's links and emphasis, and links to a wiki's pages.
      | \[\[ [^\[\]\n]* \]\] | \[ | \](?: \( [^()\s]* \) )? | \*\*?
        # A menu item's shortcut.
      | \t (?: (?: Ctrl | RawCtrl | Alt | Shift | Cmd | Meta ) [+-] [^\t\n]* | F[0-9]+ | Del(?:ete)? | Esc(?:ape)? | Ins(?:ert)?
             | Enter | Return | Space | Tab | Home | End | Back(?:space)? | (?:Page\ ?)?(?:Up|Down) | Left | Right ) $
        # Placeholders of lodash, Ruby, Windows, Qt, i18next and Chrome.
      | <%[^<>\n]*%> | %<[a-z_]+>[a-z]? | %[A-Z_][A-Z0-9_]{{2,}}%? | %L?[0-9]+%? | \$t\([^()\n]*\) | \$[A-Za-z_]+\$ | \$[0-9]
        # A value that a user must type as it stands.
      | '[a-z][a-z0-9_-]*' | ‘[a-z][a-z0-9_-]*’
      | [$%']?\{{ | [}}<|\#] | \s*\n\s* | [\ ]{{2,}}"#,
        tag = plain::TAG,
        directive = printf::DIRECTIVE,
    );
    Regex::new(&pattern).expect("it is valid")
});

pub fn read(out: &mut Collector<'_>, range: Range<usize>, dialect: Dialect) {
    read_at_depth(out, range, dialect, 0);
}

fn read_at_depth(out: &mut Collector<'_>, range: Range<usize>, dialect: Dialect, depth: usize) {
    let text = &out.source[..range.end];
    let (mut done, mut next, mut has_open_brace) = (range.start, range.start, false);
    let has_braces = text[range.clone()].contains('{') || dialect.in_plural;
    // The only argument of a plural form is its count.
    let is_one_count = dialect.count > 0 && !dialect.in_plural && text[range.clone()].matches('%').count() == 1;
    while let Some(found) = MARKUP.find_at(text, next) {
        let (raw, mut own) = (found.as_str(), found.range());
        let (before, after) = (&text[range.start..own.start], &text[own.end..]);
        let touches_words = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        next = own.start + raw.chars().next().map_or(1, char::len_utf8);
        let kind = match raw {
            _ if raw.starts_with("<%") || raw.starts_with("[[") => Some(Kind::Object),
            _ if raw.starts_with(['[', ']', '*']) || (raw.len() > 1 && raw.starts_with('<')) => None,
            _ if raw.starts_with('\t') && !raw.trim().is_empty() => Some(Kind::Break),
            // A model may drop a percent sign, and a translation may gain one.
            _ if raw.ends_with("%%") && !out.is_fragment => Some(Kind::Number(0)),
            _ if raw.ends_with("%%") => Some(Kind::Text),
            "&&" | "$$" => Some(Kind::Escaped),
            "''" if has_braces => Some(Kind::Escaped),
            "#" if dialect.in_plural => Some(Kind::Number(dialect.count)),
            "''" | "#" => continue,
            "}" | "<" | "|" => Some(Kind::Counted),
            _ if raw.ends_with('{') => {
                // Once one brace is left open, looking on from each later one would take quadratic time.
                let end = (!has_open_brace).then(|| closing_brace(text, own.end - 1, range.end)).flatten();
                has_open_brace = end.is_none();
                let is_quoted = end.is_some_and(|end| text[end..].starts_with('\''));
                match end {
                    _ if raw == "'{" && !is_quoted => continue,
                    Some(end) => {
                        let argument = own.end - 1..end;
                        own.end = end + usize::from(raw == "'{");
                        Some(argument_kind(out, argument, dialect, depth))
                    }
                    None => Some(Kind::Counted),
                }
            }
            _ if raw.starts_with(['\'', '‘']) && touches_words => continue,
            _ if raw.starts_with('%') && !printf::is_meant(raw, before, after, dialect.printf) => continue,
            _ if raw.starts_with('%') => Some(if is_one_count || printf::is_number(raw, dialect) {
                Kind::Number(dialect.count)
            } else {
                Kind::Object
            }),
            "\n" if before.ends_with(|c: char| c.is_alphabetic() || c == ',')
                && after.starts_with(char::is_lowercase) =>
            {
                Some(if out.is_fragment { Kind::Space } else { Kind::Wrap })
            }
            _ if raw.trim().is_empty() => Some(if out.is_fragment { Kind::Space } else { Kind::Break }),
            _ => Some(Kind::Object),
        };
        text_with_references(out, done..own.start);
        (done, next) = (own.end, own.end);
        match kind {
            Some(kind) => out.push(kind, own),
            None => tag(out, own, before, after),
        }
    }
    text_with_references(out, done..range.end);
    if out.is_fragment {
        // gettext wants a string to start and end with a line break just if its source does.
        let edges = [text[range.clone()].starts_with('\n'), text.ends_with('\n')];
        out.block(u8::from(edges[0]) + 2 * u8::from(edges[1]));
    }
}

/// Adds what may start or end a pair. `before` and `after` are the rest of its string.
fn tag(out: &mut Collector<'_>, range: Range<usize>, before: &str, after: &str) {
    match &out.source[range.clone()] {
        "[" => out.open("[", range, Kind::Counted),
        "]" => out.push(Kind::Counted, range),
        link if link.starts_with(']') => out.close("[", range, Pair::Link, Kind::Object),
        stars @ ("*" | "**") => {
            match [before.chars().next_back(), after.chars().next()].map(|c| c.is_some_and(|c| !c.is_whitespace())) {
                [_, true] if !before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric) => {
                    out.open(stars, range, Kind::Counted)
                }
                [true, _] => out.close(stars, range, Pair::Other, Kind::Counted),
                _ => out.push(Kind::Counted, range),
            }
        }
        // As in "<no name given>".
        words if before.is_empty() && after.is_empty() && words.starts_with('<') && !words.contains(['=', '/']) => {
            out.push(Kind::Break, range.start..range.start + 1);
            out.text(range.start + 1..range.end - 1);
            out.push(Kind::Break, range.end - 1..range.end);
        }
        _ => plain::tag(out, range, Kind::Object),
    }
}

/// Whether a string is a pattern such as `MMM d, yyyy`.
fn is_date_pattern(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let field = "(?:y+|Y+|M+|L+|d+|D+|Do|E+|H+|h+|m+|s+|S+|z+|Z+|a|A)";
        Regex::new(&format!("^{field}(?:[^A-Za-z]+{field})+$")).expect("it is valid")
    });
    PATTERN.is_match(text)
}

/// What an argument in braces stands for. If it has branches, each becomes a run of its own.
fn argument_kind(out: &mut Collector<'_>, argument: Range<usize>, dialect: Dialect, depth: usize) -> Kind {
    if !out.is_fragment && depth < DEEPEST_BRANCH {
        for (branch, dialect) in icu::branches(out.source, argument.clone(), dialect) {
            let outer = out.suspend(Syntax::Message(dialect));
            read_at_depth(out, branch, dialect, depth + 1);
            out.resume(outer);
        }
    }
    let mut parts = out.source[argument].trim_matches(['{', '}']).split([',', ':']).map(str::trim);
    match (parts.next().is_some_and(names_a_count), parts.next()) {
        (true, None | Some("number")) => Kind::Number(dialect.count),
        _ => Kind::Object,
    }
}

fn names_a_count(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["n", "num", "number", "counter", "total"].contains(&name.as_str())
        || (name.ends_with("count") && !name.ends_with("account") && !name.ends_with("discount"))
        || name.starts_with("num_")
}
