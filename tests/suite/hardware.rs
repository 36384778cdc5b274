//! Whole models on the kernels that a hardware GPU gets, and the self-test that guards them.

use shadelate::{
    Device, Generator, Options, Precision,
    gpu::{Class, Gpu, Technique},
    graph::WeightType,
    inspect::{self, MatmulShape, Subject, Writer},
};

use crate::{
    Suite, add,
    command::{run, shadelate},
    study::edited,
    support::{MARIAN, assert_close, assert_contains, copy_of, fixture, load, options, sentences, set_json, texts},
};

pub fn add(suite: &mut Suite) {
    add!(suite.on_gpu:
        a_kernel_that_fails_the_self_test_gives_way,
        a_self_test_that_leaves_no_kernel_is_an_error,
        a_long_chat_has_its_keys_split,
        dot_products_of_bytes_run_a_model,
    );
    add!(suite.test: a_report_keeps_to_its_time_and_needs_no_model, int8_spares_the_vocabulary_of_gpt2);
}

fn a_kernel_that_fails_the_self_test_gives_way(gpu: Gpu) {
    let (folder, _) = edited("fused/matvec.wgsl", "total = totals[", "total = -totals[");
    let faulty = gpu.posing_as(Class::Discrete).with_shaders(folder.path()).unwrap();
    let tested = pollster::block_on(faulty.clone().self_tested(Precision::F32)).unwrap();
    let choice = |gpu| MatmulShape::plain(4, 512, 512).case(0).technique(gpu).unwrap();
    assert!(matches!([choice(&faulty), choice(&tested)], [Technique::Matvec { .. }, Technique::Tiled { .. }]));

    let translate = |device| texts(&mut load(&options(&fixture(MARIAN), device)), &sentences(1));
    assert_eq!(translate(tested.into()), translate(Device::Cpu));
    assert_ne!(translate(faulty.into()), translate(Device::Cpu));
}

fn a_self_test_that_leaves_no_kernel_is_an_error(gpu: Gpu) {
    let (folder, _) = edited("stages/rotary.wgsl", "q[i] = pair.x", "q[i] = pair.y");
    let error = pollster::block_on(gpu.with_shaders(folder.path()).unwrap().self_tested(Precision::F32)).unwrap_err();
    assert_contains(&error.to_string(), "gives wrong results in rotary");
}

fn a_long_chat_has_its_keys_split(gpu: Gpu) {
    let model = copy_of("llama");
    set_json(&model.path().join("config.json"), "max_position_embeddings", 2048.into());
    let prompt = sentences(40).join(" ");
    let logits = |device, precision| {
        let options = Options {
            from: None,
            to: None,
            precision,
            beams: Some(1),
            max_tokens: Some(2),
            ..options(model.path(), device)
        };
        let mut generator = Generator::new(&options).unwrap();
        let logits = inspect::logits(Writer::Generator(&mut generator), &prompt).unwrap();
        assert!(generator.stats().input_tokens > 256);
        logits
    };
    let gpu = Device::from(gpu.posing_as(Class::Discrete));
    assert_close(&logits(gpu.clone(), Precision::F32), &logits(Device::Cpu, Precision::F32), 1e-4);
    // There the GPU's keys and values have eleven bits.
    assert_close(&logits(gpu, Precision::F16), &logits(Device::Cpu, Precision::F16), 1e-2);
}

fn dot_products_of_bytes_run_a_model(gpu: Gpu) {
    let gpu = gpu.forcing(Technique::Integer);
    let case = MatmulShape { weight_type: WeightType::Int8, ..MatmulShape::plain(4, 16, 16) }.case(0);
    assert_eq!(case.technique(&gpu), Some(Technique::Integer));
    let options = Options { precision: Precision::Int8, max_tokens: Some(3), ..options(&fixture(MARIAN), gpu.into()) };
    let verdicts = inspect::check_model(Subject::load(&options).unwrap(), "the dog sees a cat.").unwrap();
    assert_eq!(verdicts.iter().find_map(|verdict| verdict.failure.clone()), None);
    assert!(verdicts.iter().any(|verdict| verdict.kernel == "matmul_integer" && verdict.error < 2e-4), "{verdicts:?}");
}

fn int8_spares_the_vocabulary_of_gpt2() {
    // With its layers silent, only the embedding, which is also the projection, can change a logit.
    let model = copy_of("gpt2");
    let file = model.path().join("model.safetensors");
    let mut bytes = std::fs::read(&file).unwrap();
    let (header, tensors) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    for (_, info) in tensors.tensors().into_iter().filter(|(name, _)| name.contains("c_proj")) {
        bytes[8 + header..][info.data_offsets.0..info.data_offsets.1].fill(0);
    }
    std::fs::write(&file, bytes).unwrap();
    let score = |precision| {
        let options = Options { from: None, to: None, precision, ..options(model.path(), Device::Cpu) };
        shadelate::Generator::new(&Options { max_tokens: Some(8), ..options }).unwrap().generate("a dog").unwrap().score
    };
    assert_eq!(score(Precision::Int8), score(Precision::F16));
    assert_ne!(score(Precision::Int8), score(Precision::F32));
}

fn a_report_keeps_to_its_time_and_needs_no_model() {
    let folder = tempfile::TempDir::new().unwrap();
    let report = |name: &str, passes| {
        let mut command = shadelate();
        command.args(["bench", "--device", "cpu", "--seconds", "1", "--report"]).arg(folder.path().join(name));
        run(&mut command, b"", passes).1
    };
    report("report.md", true);
    let text = std::fs::read_to_string(folder.path().join("report.md")).unwrap();
    ["on CPU", ", 0 failed.", "| Model | Dispatches a step |", "\n| SmolLM2-135M, f32 | - | no time |", "\ngemv "]
        .iter()
        .for_each(|part| assert_contains(&text, part));
    assert_contains(&report("missing/report.md", false), "cannot write in");
}
