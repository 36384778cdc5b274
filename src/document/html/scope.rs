//! Whether the text of an element is to be translated.

use super::elements::{StartTag, is_block, is_phrase, is_void};
use crate::document::layout::primary_language;

/// An element takes over its parent's, unless it says otherwise.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope {
    /// No element within code may say otherwise.
    pub is_code: bool,
    /// By `translate="no"`.
    pub is_excluded: bool,
    is_foreign: bool,
}

impl Scope {
    pub fn is_prose(self) -> bool {
        self.is_wanted() && !self.is_code
    }

    /// The attributes of an element for code are prose all the same.
    pub fn is_wanted(self) -> bool {
        !self.is_excluded && !self.is_foreign
    }
}

/// The languages that count as the source's.
pub struct Languages {
    given: Option<String>,
    /// Many a page states a wrong one, so it is never taken for foreign.
    of_page: Option<String>,
}

impl Languages {
    pub fn new(from: Option<&str>) -> Self {
        Self { given: from.map(primary_language), of_page: None }
    }

    pub fn scope_of(&mut self, source: &str, tag: &StartTag, parent: Scope) -> Scope {
        // On a component for code, `lang` names no human language.
        let lang = tag.plain_value(source, "lang").or(tag.plain_value(source, "xml:lang"));
        let lang = lang
            .filter(|_| is_block(&tag.name) || is_phrase(&tag.name) || is_void(&tag.name))
            .map(|lang| primary_language(&source[lang]));
        if tag.is_root() && self.of_page.is_none() {
            self.of_page.clone_from(&lang);
        }
        let is_foreign = |lang: String| match [&self.given, &self.of_page] {
            [None, None] => lang != "en",
            known => !tag.is_root() && !known.into_iter().flatten().any(|known| *known == lang),
        };
        Scope {
            is_code: parent.is_code || tag.holds_code(),
            is_excluded: tag.translate().map_or(parent.is_excluded, |translate| !translate),
            is_foreign: lang.map_or(parent.is_foreign, is_foreign),
        }
    }
}
