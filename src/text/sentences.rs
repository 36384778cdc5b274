//! Finds the parts of a line that go to the model. Whatever lies between them is copied.

use std::ops::Range;

use crate::Result;

/// Measuring takes time, and no model takes a longer source.
const MOST_BYTES: usize = 32 << 10;

/// What the tokenizer makes of some text.
pub struct Measure {
    pub too_long: bool,
    pub has_unknown: bool,
}

pub struct Splitter<'a, F> {
    pub language: &'a str,
    pub measure: F,
}

/// Tokenizers turn these into spaces, which would lose a table's columns or an old Mac's lines.
fn is_hard_break(c: char) -> bool {
    matches!(c, '\t' | '\r' | '\n' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Where `part`, a slice of `whole`, lies in it.
fn place(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

impl<F: Fn(&str) -> Result<Measure>> Splitter<'_, F> {
    /// The byte ranges to translate, in order.
    pub fn split(&self, line: &str) -> Result<Vec<Range<usize>>> {
        let mut parts = Vec::new();
        for run in line.split(is_hard_break) {
            let ends =
                sentencex::get_sentence_boundaries(self.language, run).into_iter().map(|sentence| sentence.end_byte);
            let mut start = 0;
            for end in ends.chain([run.len()]) {
                if let Some(sentence) = run.get(start..end) {
                    self.fit(sentence, &mut parts)?;
                    start = end;
                }
            }
        }
        Ok(parts.into_iter().map(|part| place(line, part)).collect())
    }

    /// Adds `text`, in as many parts as it takes for the model to see all of each.
    fn fit<'t>(&self, text: &'t str, parts: &mut Vec<&'t str>) -> Result<()> {
        let text = text.trim();
        // Given nothing to translate, a model invents something.
        if !text.chars().any(char::is_alphabetic) {
            return Ok(());
        }
        let measure = if text.len() > MOST_BYTES {
            Measure { too_long: true, has_unknown: false }
        } else {
            (self.measure)(text)?
        };
        if measure.too_long {
            if let Some(middle) = best_cut(text) {
                self.fit(&text[..middle], parts)?;
                self.fit(&text[middle..], parts)?;
            }
        } else if measure.has_unknown {
            // The model would drop what its vocabulary lacks, so it translates around such words.
            let mut start = 0;
            for word in words(text) {
                if (self.measure)(word)?.has_unknown {
                    let word = place(text, word);
                    self.fit(&text[start..word.start], parts)?;
                    start = word.end;
                }
            }
            if start > 0 { self.fit(&text[start..], parts)? } else { parts.push(text) }
        } else {
            parts.push(text);
        }
        Ok(())
    }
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

/// Scripts that put no spaces between words, from Thai to Han.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3000}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().flat_map(|word| word.split_inclusive(is_unspaced))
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
        let measure =
            |text: &str| Ok(Measure { too_long: text.len() > most_bytes, has_unknown: text.contains(['🥖', 'Ł']) });
        Splitter { language: "en", measure }.split(line).unwrap().into_iter().map(|range| &line[range]).collect()
    }

    #[test]
    fn sentences_are_found_but_abbreviations_do_not_end_them() {
        assert_eq!(
            parts("  Dr. Jones left.  Nobody came!\tA cell ", 99),
            ["Dr. Jones left.", "Nobody came!", "A cell"]
        );
    }

    #[test]
    fn text_without_letters_is_not_sent() {
        for line in ["", " \t", "***", "3.5%", "2024-05-01"] {
            assert_eq!(parts(line, 99), [""; 0]);
        }
    }

    #[test]
    fn a_long_sentence_is_cut_at_a_clause() {
        assert_eq!(
            parts("we bought a lamp, and then we went home", 30),
            ["we bought a lamp,", "and then we went home"]
        );
    }

    #[test]
    fn unknown_words_are_left_out() {
        assert_eq!(parts("Bring the 🥖 to Łódź today", 99), ["Bring the", "to", "today"]);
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
