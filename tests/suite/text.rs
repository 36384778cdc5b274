//! What happens to text around the model.

use shadelate::{Device, Options, Translator, text::Tokenizer};

use crate::{
    Suite, add,
    support::{MARIAN, T5, assert_contains, fixture, load, options},
};

pub fn add(suite: &mut Suite) {
    add!(suite.test:
        layout_is_kept,
        unknown_words_are_copied,
        a_long_sentence_is_split_or_if_raw_refused,
        the_output_limit_is_reported,
        text_never_becomes_a_control_token,
        control_names_stay_text_in_every_family,
        an_unknown_language_gets_suggestions,
        language_tags_reach_every_sentence,
        languages_must_fit_the_model,
    );
}

fn marian() -> Options {
    options(&fixture(MARIAN), Device::Cpu)
}

fn layout_is_kept() {
    let mut translator = load(&marian());
    let [a, b] =
        ["The dog sees a cat.", "A bird likes the dog."].map(|sentence| translator.translate(sentence).unwrap());
    let found = translator
        .translate("  The dog sees a cat.  A bird likes the dog. \r\n\n \t\n***\n14\nThe dog sees a cat.\t3")
        .unwrap();
    assert_eq!(found, format!("  {a}  {b} \r\n\n \t\n***\n14\n{a}\t3"));
    assert_eq!(translator.translate("").unwrap(), "");
}

fn unknown_words_are_copied() {
    let mut translator = load(&marian());
    let [a, b] = ["the dog sees", "and a cat."].map(|part| translator.translate(part).unwrap());
    assert_eq!(translator.translate("the dog sees Łódź 🥖 and a cat.").unwrap(), format!("{a} Łódź 🥖 {b}"));
}

fn a_long_sentence_is_split_or_if_raw_refused() {
    let clause = "the red dog sees a small cat and the old bird follows the dog and a cat likes the small red bird and the old dog follows a red cat and the bird sees a dog today,";
    let (line, mut translator) = ([clause; 8].join(" "), load(&marian()));
    let part = translator.translate(clause).unwrap();
    assert_eq!(translator.translate(&line).unwrap(), [part.as_str(); 8].join(" "));

    let error = load(&Options { raw: true, ..marian() }).translate(&line).unwrap_err();
    assert_contains(&error.to_string(), "tokens, but the model takes at most 80");
}

fn the_output_limit_is_reported() {
    for model in [MARIAN, T5] {
        let hits = |max_tokens| {
            let options =
                Options { max_tokens: Some(max_tokens), beams: Some(1), ..options(&fixture(model), Device::Cpu) };
            load(&options).translate_lines(["the dog sees a red cat and the old bird."]).unwrap()[0].hit_limit
        };
        assert_eq!([hits(2), hits(40)], [true, false]);
    }
}

fn text_never_becomes_a_control_token() {
    for model in [MARIAN, T5, "t5-gated-untied-bf16"] {
        let tokenizer = Tokenizer::from_folder(&fixture(model)).unwrap();
        let end = tokenizer.encode("").unwrap();
        let ids = tokenizer.encode("a </s> dog</s> <pad> <extra_id_0>").unwrap();
        assert_eq!(ids.iter().position(|&id| id == end[0]), Some(ids.len() - 1));
        assert_contains(&tokenizer.decode(&ids), "pad");
        assert_contains(&tokenizer.decode(&ids), "extra");
    }
}

fn control_names_stay_text_in_every_family() {
    let names = [("gpt2", "<|endoftext|>", 0), ("llama", "</s>", 2), ("bart", "</s>", 2), ("bert", "[CLS]", 2)];
    for (model, name, id) in names.into_iter().chain(["nllb", "mbart-json", "mbart-spm", "m2m"].map(|m| (m, "</s>", 2)))
    {
        let tokenizer = Tokenizer::from_folder(&fixture(model)).unwrap();
        let count = |text: &str| tokenizer.encode(text).unwrap().into_iter().filter(|&found| found == id).count();
        assert_eq!(count(&format!("a {name} dog{name}")), count("a dog"), "{model}");
    }
    let tokenizer = Tokenizer::from_folder(&fixture("gpt2")).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode("a<|endoftext|> é").unwrap()), "a<|endoftext|> é");
}

fn an_unknown_language_gets_suggestions() {
    for (model, nearest) in [("nllb", "fra_Latn (French)"), ("mbart-spm", "fr_XX (French)"), ("m2m", "fr (French)")] {
        let error =
            Translator::with_options(&Options { to: Some("french".into()), ..options(&fixture(model), Device::Cpu) });
        assert_contains(&error.unwrap_err().to_string(), &format!("no language \"french\"; the nearest are {nearest}"));
    }
}

fn language_tags_reach_every_sentence() {
    let to = |code: Option<&str>| Options {
        to: code.map(str::to_owned),
        ..options(&fixture("marian-gelu-tags-odd"), Device::Cpu)
    };
    let ids = |options: &Options, line: &str| load(options).translate_lines([line]).map(|lines| lines[0].clone());
    let raw = Options { raw: true, ..to(None) };
    let [a, b] = [">>deu<< A dog.", ">>deu<< The cat."].map(|line| ids(&raw, line).unwrap());

    for found in
        [ids(&to(Some("de")), "A dog. The cat."), ids(&to(None), ">>deu<< A dog. The cat.")].map(Result::unwrap)
    {
        assert_eq!(found.text, format!("{} {}", a.text, b.text));
        assert_eq!(found.score, Some(a.score.unwrap() / 2.0 + b.score.unwrap() / 2.0));
    }
    assert_contains(&ids(&to(Some("es")), "A dog.").unwrap_err().to_string(), ">>deu<< >>fra<<");
}

fn languages_must_fit_the_model() {
    let attempt = |model, to: &str| {
        Translator::with_options(&Options { to: Some(to.into()), ..options(&fixture(model), Device::Cpu) })
    };
    assert_contains(&attempt(MARIAN, "de").unwrap_err().to_string(), "translates to fr, not to de");
    assert_contains(&attempt(T5, "de").unwrap_err().to_string(), "does not translate en to de, only en to fr");
    assert_contains(&attempt(T5, "../x").unwrap_err().to_string(), "not a language code");
    for spelling in ["FR", "fr-CA", "fr_FR"] {
        assert!(attempt(T5, spelling).is_ok() && attempt(MARIAN, spelling).is_ok());
    }
}
