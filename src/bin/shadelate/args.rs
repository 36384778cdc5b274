use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use shadelate::{DeviceChoice, EarlyStopping, Kernels, Options, Precision, Translator};

use crate::progress;

/// Transformer inference on any GPU, through hand-written WGSL shaders.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Translate files or standard input, line by line
    #[command(after_help = "Examples:
  echo 'The door is open.' | shadelate translate --from en --to fr
  shadelate translate book.txt --from en --to de -o buch.txt
  shadelate translate news.en --model google-t5/t5-small --from en --to ro --beam 1 --stats")]
    Translate(TranslateArgs),
    /// List the devices that --device can name
    Devices,
    /// Compare every kernel with the CPU reference, on an adapter
    Check(CheckArgs),
    /// Time each node of a translation, beside what the device can do
    Profile(ProfileArgs),
    /// Time the candidate kernels on a model's shapes, and use the winners from now on
    Tune(ModelArgs),
}

#[derive(Args)]
pub struct CheckArgs {
    /// Check only kernels whose name contains this
    #[arg(default_value = "", hide_default_value = true)]
    pub filter: String,
    /// gpu, or an index or name from `devices`
    #[arg(long, default_value = "gpu")]
    pub device: DeviceChoice,
    /// Picks the random shapes and values
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Args)]
pub struct ProfileArgs {
    /// Lines to translate, in UTF-8 [default: one English sentence]
    pub file: Option<PathBuf>,
    /// Also write every run of every node to a file that ui.perfetto.dev opens
    #[arg(long, value_name = "PATH")]
    pub trace: Option<PathBuf>,
    /// List each layer's nodes, instead of adding them up
    #[arg(long)]
    pub each_layer: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct TranslateArgs {
    /// Files to translate; standard input if there is none, or for -
    pub files: Vec<PathBuf>,
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// The input's encoding, unless it starts with a byte order mark
    #[arg(long, default_value = "utf-8")]
    pub encoding: String,
    /// Write one line of JSON for each: text, output_ids and score
    #[arg(long)]
    pub json: bool,
    /// End standard error with a line of JSON: times, speed and memory
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct ModelArgs {
    /// The source language's code, such as en
    #[arg(long, value_name = "CODE")]
    from: Option<String>,
    /// The target language's code, such as fr
    #[arg(long, value_name = "CODE")]
    to: Option<String>,
    /// A hub id or a folder [default: picked by the languages]
    #[arg(long, value_name = "ID|DIR")]
    model: Option<String>,
    /// auto (a hardware GPU, else the CPU), gpu, cpu, or an index or name from `devices`
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// fused, or staged for one plain shader a stage
    #[arg(long, default_value = "fused")]
    kernels: Kernels,
    /// How to store the weights: f32, f16 or int8
    #[arg(long, default_value = "f32")]
    precision: Precision,
    /// Make each line one model input, with none of the text handling
    #[arg(long)]
    raw: bool,
    /// The most sentences in flight [default: suits the device]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The most memory for the key/value cache, such as 512MiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Search (defaults come from the checkpoint)")]
struct SearchArgs {
    /// The width of the beam search; 1 is greedy
    #[arg(long, value_name = "N")]
    beam: Option<usize>,
    /// The fewest new tokens for a sentence
    #[arg(long, value_name = "N")]
    min_tokens: Option<usize>,
    /// The most new tokens for a sentence
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Higher favours longer translations
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    length_penalty: Option<f32>,
    /// true, false or never, as in transformers
    #[arg(long, value_name = "BOOL")]
    early_stopping: Option<EarlyStopping>,
}

impl ModelArgs {
    /// Loads the model, and says on standard error which it is and where it runs.
    pub fn load(&self) -> Result<Translator> {
        let translator = Translator::with_options(&Options {
            from: self.from.clone(),
            to: self.to.clone(),
            model: self.model.clone(),
            device: self.device.clone(),
            kernels: self.kernels,
            precision: self.precision,
            beams: self.search.beam,
            min_tokens: self.search.min_tokens,
            max_tokens: self.search.max_tokens,
            length_penalty: self.search.length_penalty,
            early_stopping: self.search.early_stopping,
            batch: self.batch,
            memory: self.memory.map(|size| size.as_u64()),
            raw: self.raw,
            on_download: Some(progress::downloads()),
        })?;
        eprintln!("{} on {}", translator.model(), translator.device());
        Ok(translator)
    }
}
