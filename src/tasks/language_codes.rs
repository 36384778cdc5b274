//! From a code as users type it to one of a model's own: `fr` to `fr_XX`, or to `fra_Latn`.

use isolang::Language;

use crate::{Error, Result};

/// What a code means where NLLB lists its varieties and not itself.
const USUAL_VARIETIES: [(&str, &str); 25] = [
    ("ar", "arb_Arab"),
    ("ay", "ayr_Latn"),
    ("az", "azj_Latn"),
    ("fa", "pes_Arab"),
    ("ff", "fuv_Latn"),
    ("ku", "kmr_Latn"),
    ("lv", "lvs_Latn"),
    ("mg", "plt_Latn"),
    ("mn", "khk_Cyrl"),
    ("ms", "zsm_Latn"),
    ("ne", "npi_Deva"),
    ("no", "nob_Latn"),
    ("om", "gaz_Latn"),
    ("or", "ory_Orya"),
    ("ps", "pbt_Arab"),
    ("qu", "quy_Latn"),
    ("sq", "als_Latn"),
    ("sw", "swh_Latn"),
    ("uz", "uzn_Latn"),
    ("yi", "ydd_Hebr"),
    ("zh", "zho_Hans"),
    ("zh_hk", "zho_Hant"),
    ("zh_mo", "zho_Hant"),
    ("zh_tw", "zho_Hant"),
    // M2M-100's own name for Northern Sotho.
    ("nso", "ns"),
];

pub fn language(code: &str) -> Option<Language> {
    Language::from_639_1(code).or_else(|| Language::from_639_3(code))
}

fn primary(code: &str) -> &str {
    code.split('_').next().unwrap_or(code)
}

/// A script has four letters, and a region two.
fn script(code: &str) -> Option<&str> {
    code.split('_').skip(1).find(|part| part.len() == 4)
}

fn plain(typed: &str) -> String {
    typed.trim().to_lowercase().replace('-', "_")
}

fn is_same_language(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|code| language(primary(code)));
    a.is_some() && a == b
}

/// The index in `known` of the code that `typed` means.
pub fn position(typed: &str, known: &[&str]) -> Option<usize> {
    let wanted = plain(typed);
    let index_of = |code: &str| known.iter().position(|known| known.eq_ignore_ascii_case(code));
    let usual = |code: &str| USUAL_VARIETIES.iter().find(|(name, _)| *name == code).and_then(|(_, own)| index_of(own));
    let has_script = |&index: &usize| {
        script(&wanted).zip(script(known[index])).is_none_or(|(wanted, own)| wanted.eq_ignore_ascii_case(own))
    };
    let same: Vec<usize> =
        (0..known.len()).filter(|&index| is_same_language(known[index], &wanted)).filter(has_script).collect();
    let only = (same.len() == 1).then(|| same[0]);
    index_of(&wanted).or(usual(&wanted)).or(only).or(usual(primary(&wanted)).filter(has_script))
}

/// The same, or an error that names the model's nearest codes.
pub fn find(typed: &str, known: &[&str], model: &str) -> Result<usize> {
    position(typed, known).ok_or_else(|| {
        let wanted = plain(typed);
        let name = |code: &str| language(primary(code)).map(|language| language.to_name());
        let nearness = |code: &str| {
            let spellings = [Some(code), Some(primary(code)), name(code)].into_iter().flatten();
            let likeness = spellings.map(|spelling| strsim::jaro_winkler(&wanted, &spelling.to_lowercase()));
            likeness.fold(0.0, f64::max) + f64::from(u8::from(is_same_language(code, &wanted)))
        };
        let mut near = known.to_vec();
        near.sort_by(|a, b| nearness(b).total_cmp(&nearness(a)));
        let show = |code: &&str| name(code).map_or(code.to_string(), |name| format!("{code} ({name})"));
        let near: Vec<_> = near.iter().take(4).map(show).collect();
        Error::Options(format!("{model} has no language {typed:?}; the nearest are {}", near.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NLLB: [&str; 9] =
        ["ace_Arab", "ace_Latn", "arb_Arab", "arb_Latn", "deu_Latn", "fra_Latn", "srp_Cyrl", "zho_Hans", "zho_Hant"];

    #[test]
    fn usual_codes_find_the_models_own() {
        let typed = ["fr", "FR-ca", "fra", "fra_latn", "ar", "ar-EG", "zh", "zh-TW", "zh-Hant", "ace-Latn"];
        let found = typed.map(|typed| NLLB[find(typed, &NLLB, "m").unwrap()]);
        assert_eq!(found[..4], ["fra_Latn"; 4]);
        assert_eq!(found[4..], ["arb_Arab", "arb_Arab", "zho_Hans", "zho_Hant", "zho_Hant", "ace_Latn"]);
        assert_eq!(["fr", "fra_Latn", "fr_XX"].map(|typed| find(typed, &["de_DE", "fr_XX"], "m").unwrap()), [1; 3]);
    }

    #[test]
    fn other_codes_get_suggestions() {
        for (typed, nearest) in
            [("german", "deu_Latn (German)"), ("fre", "fra_Latn"), ("sr-Latn", "srp_Cyrl"), ("ace", "ace_")]
        {
            let error = find(typed, &NLLB, "m").unwrap_err().to_string();
            assert!(error.contains(&format!("the nearest are {nearest}")), "{error}");
        }
    }
}
