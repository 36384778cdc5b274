//! Where text may be cut.

use std::ops::Range;

use crate::Result;

/// Measuring takes time, and no model takes a longer source.
const MOST_BYTES: usize = 32 << 10;

/// Where `part`, a slice of `whole`, lies in it.
pub fn place(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// All of a line, as its sentences.
pub fn sentences<'a>(language: &str, line: &'a str) -> Vec<&'a str> {
    let ends = sentencex::get_sentence_boundaries(language, line).into_iter().map(|sentence| sentence.end_byte);
    let mut start = 0;
    ends.chain([line.len()]).filter_map(|end| line.get(start..end).inspect(|_| start = end)).collect()
}

/// `text` in parts that each fit, as `fits` judges them.
pub fn cut_to_fit<'a>(text: &'a str, fits: &impl Fn(&str) -> Result<bool>) -> Result<Vec<&'a str>> {
    let fits_whole = text.len() <= MOST_BYTES && fits(text)?;
    match (!fits_whole).then(|| best_cut(text)).flatten() {
        Some(middle) => {
            Ok([cut_to_fit(text[..middle].trim(), fits)?, cut_to_fit(text[middle..].trim(), fits)?].concat())
        }
        None => Ok(vec![text]),
    }
}

/// The best place near the middle: after a clause, else between words, else between characters.
fn best_cut(text: &str) -> Option<usize> {
    let rank = |before: char, after: char| match before {
        '；' | '：' | '。' => 0,
        '，' | '、' => 1,
        ';' | ':' | '.' | '!' | '?' | '—' if after.is_whitespace() => 0,
        ',' if after.is_whitespace() => 1,
        _ if after.is_whitespace() => 2,
        _ => 3,
    };
    let middle = text.len() / 2;
    let pairs = text.chars().zip(text.char_indices().skip(1));
    let cuts = pairs.map(|(before, (at, after))| {
        (at.abs_diff(middle) > text.len() / 3, rank(before, after), at.abs_diff(middle), at)
    });
    cuts.min().map(|(.., at)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &str, most_bytes: usize) -> Vec<&str> {
        let cut = |sentence| cut_to_fit(sentence, &|text| Ok(text.len() <= most_bytes)).unwrap();
        sentences("en", line).into_iter().map(str::trim).flat_map(cut).filter(|part| !part.is_empty()).collect()
    }

    #[test]
    fn sentences_are_found_but_abbreviations_do_not_end_them() {
        assert_eq!(parts("  Dr. Jones left.  Nobody came! ", 99), ["Dr. Jones left.", "Nobody came!"]);
    }

    #[test]
    fn a_long_sentence_is_cut_at_a_clause() {
        assert_eq!(
            parts("we bought a lamp, and then we went home", 30),
            ["we bought a lamp,", "and then we went home"]
        );
    }

    #[test]
    fn every_letter_is_in_a_part_that_fits() {
        let mut random = fastrand::Rng::with_seed(7);
        let bits =
            ["a", "Word", " ", " ", ". ", ", ", "é", "北", "。", "\t", "\"", "Mr. ", "?", "(", ")", "...", "1. "];
        for _ in 0..500 {
            let line: String = (0..random.usize(..60)).map(|_| bits[random.usize(..bits.len())]).collect();
            let parts = parts(&line, 20);
            assert!(parts.iter().all(|part| part.len() <= 20), "{line:?}");
            let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>();
            assert_eq!(letters(&parts.concat()), letters(&line), "{line:?}");
        }
    }
}
