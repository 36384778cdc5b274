//! Keeps links to headings working. A heading's id comes from its words, so a translated heading that
//! something links to is given its old id as an anchor.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::LazyLock,
};

use percent_encoding::percent_decode_str;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::document::layout::Amendment;

/// The ids that a site's links point at, such as `setup` of `guide.md#setup`.
#[derive(Debug, Clone, Default)]
pub struct Anchors {
    /// By their letters and digits, since each tool makes its ids in its own way.
    ids: HashMap<String, BTreeSet<String>>,
    /// Whether the site's tool reads `{#id}`. Hugo leaves an HTML anchor out, and Docusaurus's check of
    /// links does not see one.
    reads_heading_ids: bool,
    pages: usize,
}

/// More spellings of one id than there are tools are no ids of headings.
const MOST_SPELLINGS: usize = 4;

fn letters(text: &str) -> String {
    text.nfkd().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether a page has such an id itself, or a sign of Hugo or of Docusaurus, outside of its code.
fn reads_heading_ids(page: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^#+ .*\{#[\w-]+\}\s*$|^sidebar_(?:position|label):|^import .* from ['"]@(?:theme|site|docusaurus)/|^\s*\{\{[<%] "#)
            .expect("it is valid")
    });
    let mut is_code = false;
    let is_prose = |line: &&str| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    };
    page.starts_with("+++") || page.lines().filter(is_prose).any(|line| SIGN.is_match(line))
}

impl Anchors {
    /// Adds the links that one page has to the others.
    pub fn add_links_of(&mut self, page: &str) {
        self.pages += 1;
        self.add(page, false);
    }

    fn add(&mut self, page: &str, own_too: bool) {
        static LINK: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\]: |[("'<]|[^\s("'<#]+)#([\w%.-]*[\w-])"#).expect("it is valid"));
        self.reads_heading_ids = self.reads_heading_ids || reads_heading_ids(page);
        for (_, [path, id]) in LINK.captures_iter(page).map(|found| found.extract()) {
            let is_own = ["]: ", "(", "\"", "'", "<"].contains(&path);
            // GitHub puts this before every id.
            let id = percent_decode_str(id.trim_start_matches("user-content-")).decode_utf8_lossy();
            let is_plain = !id.contains(|c: char| c.is_whitespace() || "\"'<>&{}|\\".contains(c));
            if is_plain && (own_too || !is_own) && !path.contains("://") && !path.ends_with(['{', '&']) {
                let spellings = self.ids.entry(letters(&id)).or_default();
                spellings.extend((spellings.len() < MOST_SPELLINGS).then(|| id.into_owned()));
            }
        }
    }
}

/// The id that GitHub, Hugo and Docusaurus give a heading, after so many `earlier` ones of its name.
fn usual_id(heading: &str, earlier: usize) -> String {
    let id = heading
        .trim()
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
        .replace(' ', "-");
    if earlier == 0 { id } else { format!("{id}-{earlier}") }
}

pub struct Heading {
    /// From its start to the end of its words.
    pub range: Range<usize>,
    pub text: String,
}

pub fn amendments(
    source: &str,
    mut headings: Vec<Heading>,
    from_elsewhere: Option<&Anchors>,
    is_mdx: bool,
) -> Vec<Amendment> {
    static STATED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:\s(?:id|name)=["']|\{(?:/\*|:)? *#)([\w.-]+)"#).expect("it is valid"));
    static IN_HTML: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<h[1-6](?:\s[^<>]*)?>([^<>]+)</h[1-6]>").expect("it is valid"));
    let in_html = IN_HTML.captures_iter(source).filter_map(|found| found.get(1));
    headings.extend(in_html.map(|text| Heading { range: text.range(), text: text.as_str().into() }));
    headings.sort_by_key(|heading| heading.range.start);
    if headings.is_empty() {
        return Vec::new();
    }
    let stated: HashSet<&str> = STATED.captures_iter(source).map(|found| found.extract::<1>().1[0]).collect();
    let (mut own, mut seen) = (Anchors::default(), HashMap::new());
    own.add(source, true);
    let takes_id = own.reads_heading_ids || from_elsewhere.is_some_and(|site| site.reads_heading_ids);
    // A site has links from pages that are not in the run too, and such ids cost nothing.
    let keeps_all = from_elsewhere.is_some_and(|site| site.reads_heading_ids && site.pages > 1);
    let amendment = |Heading { range, text }: &Heading| {
        // The second heading of a name has a 1 after its id.
        let earlier = *seen.entry(letters(text)).and_modify(|count| *count += 1).or_insert(0);
        let key = if earlier == 0 { letters(text) } else { format!("{}{earlier}", letters(text)) };
        let linked = [Some(&own), from_elsewhere].into_iter().flatten().filter_map(|anchors| anchors.ids.get(&key));
        let ids: BTreeSet<&String> = linked.flatten().filter(|id| !stated.contains(id.as_str())).collect();
        let ends_line = source[range.end..].lines().next().is_none_or(|rest| rest.trim().is_empty());
        let is_title = source[range.start..].starts_with("# ");
        let usual = (keeps_all && !is_title)
            .then(|| usual_id(text, earlier))
            .filter(|id| !id.is_empty() && !stated.contains(id.as_str()));
        // Unescaped, it would be an expression to MDX itself.
        let written = |id| format!(" {}{{#{id}}}", if is_mdx { "\\" } else { "" });
        let own_id = ids.first().copied().or(usual.as_ref()).filter(|_| takes_id && ends_line).map(written);
        let anchors = ids.iter().skip(usize::from(own_id.is_some())).map(|id| format!("<a id=\"{id}\"></a>"));
        let text: String = anchors.chain(own_id).collect();
        (!text.is_empty()).then(|| Amendment::after(range, &text))
    };
    headings.iter().filter_map(amendment).collect()
}
