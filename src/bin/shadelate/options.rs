//! The arguments that become the library's options.

use std::{fs::File, io::BufReader, path::PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use shadelate::{DeviceChoice, EarlyStopping, Glossary, Kernels, Options, Precision};

use crate::progress;

#[derive(Args)]
pub struct TranslatorArgs {
    #[command(flatten)]
    languages: LanguageArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Args)]
pub struct LanguageArgs {
    /// The source language's code, such as en
    #[arg(long, value_name = "CODE")]
    from: Option<String>,
    /// The target language's code, such as fr
    #[arg(long, value_name = "CODE")]
    to: Option<String>,
}

#[derive(Args)]
pub struct ModelArgs {
    /// A hub id or a folder [default: picked by the languages or the command]
    #[arg(long, value_name = "ID|DIR")]
    model: Option<String>,
    /// auto (a hardware GPU, else the CPU), gpu, cpu, or an index or name from `devices`
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Args)]
pub struct EngineArgs {
    /// fused, or staged for one plain shader a stage
    #[arg(long, default_value = "fused")]
    kernels: Kernels,
    /// Replace built-in shaders with the files in this folder, which mirrors shaders/
    #[arg(long, value_name = "DIR")]
    shaders: Option<PathBuf>,
    /// Run this kernel of the course or of --shaders wherever it can [default: the folder's new kernels]
    #[arg(long = "use", value_name = "KERNEL")]
    use_kernels: Vec<String>,
    /// How far to round: f32 (not at all), f16 or int8. Those two also round the KV cache and some inputs
    #[arg(long, default_value = "f32")]
    precision: Precision,
    /// Make each line one model input, with none of the text handling; let `embed` take a classifier
    #[arg(long)]
    raw: bool,
    /// The most sentences in flight [default: suits the device]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The most memory for the KV cache, such as 512MiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

#[derive(Args)]
#[command(next_help_heading = "Search (defaults come from the checkpoint)")]
pub struct SearchArgs {
    /// The width of the beam search; 1 is greedy
    #[arg(long, value_name = "N")]
    beam: Option<usize>,
    /// The fewest new tokens for a sentence
    #[arg(long, value_name = "N")]
    min_tokens: Option<usize>,
    /// The most new tokens for a sentence
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// Higher favours longer results
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    length_penalty: Option<f32>,
    /// true, false or never, as in transformers
    #[arg(long, value_name = "BOOL")]
    early_stopping: Option<EarlyStopping>,
    /// Sample, with the logits divided by this; 0 is greedy
    #[arg(long, value_name = "X")]
    temperature: Option<f32>,
    /// Sample among the N likeliest tokens; 0 is all
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,
    /// Sample among the fewest tokens that hold this share of the probability
    #[arg(long, value_name = "X")]
    top_p: Option<f32>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Above 1, discourage tokens that were used before
    #[arg(long, value_name = "X")]
    repetition_penalty: Option<f32>,
    /// Let no run of N tokens come twice; 0 is no ban
    #[arg(long, value_name = "N", alias = "no-repeat-ngram-size")]
    no_repeat_ngram: Option<usize>,
    /// Give the N best results of a beam search, with their scores
    #[arg(long, value_name = "N")]
    pub n_best: Option<usize>,
    /// Text that the output must start with
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
}

#[derive(Args)]
pub struct TermArgs {
    /// Force the translations of terms, given in two columns of TSV or CSV
    #[arg(long, value_name = "FILE", conflicts_with = "raw")]
    pub glossary: Option<PathBuf>,
    /// Keep what matches this regular expression as it is; may be repeated
    #[arg(long, value_name = "REGEX", conflicts_with = "raw")]
    protect: Vec<String>,
}

impl TermArgs {
    pub fn added_to(&self, options: Options, encoding: &str) -> Result<Options> {
        let glossary = self.glossary.as_ref().map(|path| {
            let read = || anyhow::Ok(Glossary::read(BufReader::new(File::open(path)?), encoding)?);
            read().with_context(|| format!("cannot read {}", path.display()))
        });
        Ok(Options { glossary: glossary.transpose()?.unwrap_or_default(), protect: self.protect.clone(), ..options })
    }
}

impl ModelArgs {
    pub fn options(&self) -> Options {
        Options { model: self.model.clone(), device: self.device.clone(), ..self.engine.options() }
    }
}

impl EngineArgs {
    pub fn options(&self) -> Options {
        Options {
            kernels: self.kernels,
            shaders: self.shaders.clone(),
            use_kernels: self.use_kernels.clone(),
            precision: self.precision,
            batch: self.batch,
            memory: self.memory.map(|size| size.as_u64()),
            raw: self.raw,
            on_download: Some(progress::downloads()),
            ..Options::default()
        }
    }
}

impl LanguageArgs {
    pub fn added_to(&self, options: Options) -> Options {
        Options { from: self.from.clone(), to: self.to.clone(), ..options }
    }
}

impl SearchArgs {
    pub fn added_to(&self, options: Options) -> Options {
        Options {
            beams: self.beam,
            min_tokens: self.min_tokens,
            max_tokens: self.max_tokens,
            length_penalty: self.length_penalty,
            early_stopping: self.early_stopping,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            seed: self.seed,
            repetition_penalty: self.repetition_penalty,
            no_repeat_ngram: self.no_repeat_ngram,
            n_best: self.n_best,
            prefix: self.prefix.clone(),
            ..options
        }
    }
}

impl TranslatorArgs {
    pub fn options(&self) -> Options {
        self.search.added_to(self.languages.added_to(self.model.options()))
    }
}
