//! What happens to text around the model.

use shadelate::{
    Device, Glossary, Options, Translator,
    document::{Document, Format},
    gpu::{Class, Gpu},
    text::Tokenizer,
};

use crate::{
    Suite, add,
    support::{MARIAN, T5, assert_contains, fixture, load, options, sentences},
};

pub fn add(suite: &mut Suite) {
    add!(suite.on_gpu: alignment_is_the_same_on_every_device);
    add!(suite.test:
        layout_is_kept,
        a_lost_span_is_translated_around,
        spelling_and_markers_change_nothing,
        no_text_breaks_a_translation,
        a_long_sentence_is_split_or_if_raw_refused,
        the_output_limit_is_reported,
        an_invented_result_is_not_written,
        a_long_line_keeps_its_language_tag,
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
    assert_eq!(translator.translate("OK|API\nb").unwrap(), "OK|API\nb");
    assert_eq!(translator.translate("").unwrap(), "");
}

/// The toy model copies no stand-in, so this takes the last resort.
fn a_lost_span_is_translated_around() {
    let mut translator = load(&Options { protect: vec!["old bird".into()], ..marian() });
    let [a, b] = ["the dog sees", "and a cat"].map(|part| translator.translate(part).unwrap());
    for span in ["Łódź 🥖", "https://example.org/a_b", "%2$d", "old bird", "</s>"] {
        let found = translator.translate_lines([format!("the dog sees {span} and a cat.")]).unwrap().remove(0);
        assert_eq!(found.text, format!("{a} {span} {b}."));
        assert_contains(&found.doubts[0].message, "translated in pieces");
    }
}

fn spelling_and_markers_change_nothing() {
    let mut translator = load(&marian());
    let plain = translator.translate("The dog sees a cat.").unwrap();
    assert_eq!(translator.translate("The d\u{ad}og se\u{200b}es a cat.").unwrap(), plain);
    assert_eq!(translator.translate("\t2) - [x] The dog sees a cat. 🎉").unwrap(), format!("\t2) - [x] {plain} 🎉"));
    assert_eq!(translator.translate("cafe\u{301} dog").unwrap(), translator.translate("café dog").unwrap());
}

fn alignment_is_the_same_on_every_device(gpu: Gpu) {
    let lines = sentences(12);
    let aligned = |device| {
        let options = Options { alignment: true, batch: Some(5), ..options(&fixture(T5), device) };
        let translations = load(&options).translate_lines(&lines).unwrap();
        translations
            .into_iter()
            .flat_map(|line| line.sentences)
            .map(|sentence| (sentence.source.len(), sentence.alignment))
            .collect::<Vec<_>>()
    };
    let expected = aligned(Device::Cpu);
    assert!(expected.iter().all(|(length, links)| links.iter().all(|link| link.source.len() < *length)));
    assert_eq!(aligned(gpu.posing_as(Class::Discrete).into()), expected);
}

fn no_text_breaks_a_translation() {
    let bits = [
        "the dog ",
        "A CAT ",
        "🥖",
        "Łódź",
        "%s",
        "{a}",
        "X1",
        "71",
        "\u{ad}",
        "\u{fffc}",
        "北",
        ". ",
        "<b>",
        "</b>",
        "<br>",
        "<img alt=a>",
        "*",
        "[a](b)",
        "\n",
        "`",
        "ß",
        "İ",
    ];
    let mut glossary = Glossary::default();
    glossary.add("dog", "toutou").unwrap();
    let (mut translator, mut random) =
        (load(&Options { glossary, alignment: true, beams: Some(1), ..marian() }), fastrand::Rng::with_seed(2));
    for format in [Format::Text, Format::Html, Format::Markdown].repeat(100) {
        let text: String = (0..random.usize(..14)).map(|_| bits[random.usize(..bits.len())]).collect();
        let out = translator.translate_document(Document::parse(text.clone(), format).unwrap()).unwrap().text;
        for kept in ["🥖", "北", "%s", "{a}", "<img", "<br>"] {
            assert_eq!(out.matches(kept).count(), text.matches(kept).count(), "{text:?} gave {out:?}");
        }
    }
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

/// Sampled at such a temperature, the toy model writes until it is stopped.
fn an_invented_result_is_not_written() {
    let mut translator = load(&Options { temperature: Some(100.0), top_k: Some(0), seed: Some(1), ..marian() });
    let results = translator.translate_lines(vec!["the dog"; 20]).unwrap();
    assert!(results.iter().all(|result| result.text.chars().count() <= 2 * "the dog".len() + 32));
    let kept: Vec<_> = results.iter().filter(|result| result.text == "the dog").collect();
    assert!(!kept.is_empty() && kept.iter().all(|result| result.doubts[0].message.contains("far longer")));
}

fn a_long_line_keeps_its_language_tag() {
    let mut translator = load(&Options { to: None, ..options(&fixture("marian-gelu-tags-odd"), Device::Cpu) });
    let one = translator.translate(">>deu<< A dog follows.").unwrap();
    let many = translator.translate(&format!(">>deu<< {}", ["A dog follows."; 400].join(" "))).unwrap();
    assert_eq!(many, [one.as_str(); 400].join(" "));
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
