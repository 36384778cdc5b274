//! The directives of printf and its like, such as `%d`, `%2$s` and `%(name)s`.

use std::sync::LazyLock;

use regex::Regex;

use super::names_a_count;
use crate::document::token::{Dialect, Printf};

/// Any letter may end one, as in strftime's. Three capitals are left to placeholders such as `%PATH%`.
pub const DIRECTIVE: &str = r"(?x:
    % (?: [0-9]+\$ | \([^()\s]+\) )? [-+\#0'^_\ ]* (?: [0-9]+ | \*(?:[0-9]+\$)? )? (?: \.(?: [0-9]* | \*(?:[0-9]+\$)? ) )?
    (?: <PRI[A-Za-z0-9]+> | (?: hh? | ll? | [zjtLqIEO] ) [diouxXeEfgGaAcsbBmyY] | [a-z@] | [A-Z](?:[A-Z_][A-Z0-9_]+%?)? )
)";

/// Unless a string is known to be for printf, the percent signs of "50% done" and "50%off" are prose.
pub fn is_meant(directive: &str, before: &str, after: &str, printf: Printf) -> bool {
    let is_percent = before.ends_with(|c: char| c.is_ascii_digit()) && after.starts_with(char::is_alphabetic);
    printf != Printf::Unknown || !(directive.contains(' ') || is_percent)
}

pub fn is_number(directive: &str, dialect: Dialect) -> bool {
    match directive.strip_prefix("%(").and_then(|rest| rest.split_once(')')) {
        Some((name, conversion)) => names_a_count(name) || conversion.ends_with(['d', 'i', 'f']),
        None => directive.ends_with(['d', 'i', 'u', 'f', '>']) || (dialect.count > 0 && directive == "%n"),
    }
}

/// Whether some markup holds a placeholder that neither names nor numbers its argument.
pub fn takes_next_argument(markup: &str) -> bool {
    static UNNAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%[-+#0' ]*[0-9*]*(?:\.[0-9*]*)?[a-ln-zA-Z@<]|(?:^|[^{])\{(?:[:!][^{}]*)?\}").expect("it is valid")
    });
    UNNAMED.is_match(markup)
}

/// The directive for the argument at this position, from one, if it takes just one.
pub fn with_position(directive: &str, position: usize) -> Option<String> {
    let rest = directive.strip_prefix('%').filter(|rest| !rest.contains(['*', '%', '$']))?;
    Some(format!("%{position}${rest}"))
}
