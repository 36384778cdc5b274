use std::path::PathBuf;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use shadelate::{DeviceChoice, Precision, inspect::Language};

use crate::options::{LanguageArgs, ModelArgs};

fn subgroup_sizes() -> impl TypedValueParser<Value = usize> {
    PossibleValuesParser::new(["4", "8", "16", "32", "64"]).try_map(|size| size.parse::<usize>())
}

/// What `check` and `sanitize` share.
#[derive(Args)]
pub struct SuiteArgs {
    /// Picks the random shapes and values
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Run only the case of this number, which a failure gives
    #[arg(long, value_name = "N")]
    pub case: Option<usize>,
    /// Use WebGPU's default limits, and no optional feature
    #[arg(long)]
    pub portable: bool,
    /// Only kernels that use a file that --shaders changes
    #[arg(long, requires = "shaders")]
    pub changed: bool,
    /// The sanitizer's one subgroup size [default: 4, 32 and 64]
    #[arg(long, value_name = "N", value_parser = subgroup_sizes())]
    pub subgroup_size: Option<usize>,
    /// Stop at the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// A file that lists the kernels or cases whose failure does not count
    #[arg(long, value_name = "PATH")]
    pub expected_failures: Option<PathBuf>,
    /// Write the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Also write it as JUnit XML
    #[arg(long, value_name = "PATH")]
    pub junit: Option<PathBuf>,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Check only kernels whose name contains this
    #[arg(default_value = "", hide_default_value = true)]
    pub filter: String,
    #[command(flatten)]
    pub suite: SuiteArgs,
    /// Run the cases on the device alone
    #[arg(long, conflicts_with = "subgroup_size")]
    pub no_sanitize: bool,
    /// Bound loops and zero workgroup memory, as a browser does
    #[arg(long)]
    pub runtime_checks: bool,
    /// Write the cases as files for another runtime, instead of running them
    #[arg(long, value_name = "DIR", conflicts_with_all = ["model", "from", "to", "json", "junit"])]
    pub export: Option<PathBuf>,
    /// Also export the shaders as spirv, msl or hlsl
    #[arg(long, value_name = "LANGUAGES", value_delimiter = ',', requires = "export")]
    pub emit: Vec<Language>,
    /// The input of --model [default: one English sentence]
    #[arg(long)]
    pub text: Option<String>,
    #[command(flatten)]
    pub languages: LanguageArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct SanitizeArgs {
    /// A folder of cases in the export format; or a kernel's name, or a part of some [default: every kernel]
    #[arg(value_name = "DIR|KERNEL", default_value = "", hide_default_value = true)]
    pub subject: String,
    /// Replace built-in shaders with the files in this folder, which mirrors shaders/
    #[arg(long, value_name = "DIR")]
    pub shaders: Option<PathBuf>,
    /// Show memory traffic beside the source of each kernel [default: if there is one]
    #[arg(long)]
    pub counts: bool,
    #[command(flatten)]
    pub suite: SuiteArgs,
}

#[derive(Args)]
pub struct BenchArgs {
    /// A kernel's name, or a part of some
    #[arg(value_name = "KERNEL", required_unless_present = "report")]
    pub kernels: Vec<String>,
    /// Check the kernels, time and profile generated models, and write it all here (- is standard output), within three minutes
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["kernels", "shaders", "rows", "width", "features", "keys", "precision", "json"])]
    pub report: Option<PathBuf>,
    /// About how many seconds --report may take
    #[arg(long, value_name = "N", default_value = "180", conflicts_with = "kernels", value_parser = clap::value_parser!(u32).range(1..))]
    pub seconds: u32,
    /// Time the kernels in this folder, which mirrors shaders/, against the built-in ones
    #[arg(long, value_name = "DIR")]
    pub shaders: Option<PathBuf>,
    /// gpu (any adapter), an index or name from `devices`, or for --report cpu
    #[arg(long, default_value = "gpu")]
    pub device: DeviceChoice,
    /// Use WebGPU's default limits, and no optional feature
    #[arg(long)]
    pub portable: bool,
    /// Tokens in the pass [default: suits the kernel and the device]
    #[arg(long, value_name = "N")]
    pub rows: Option<usize>,
    /// Numbers in a row of the input [default: 512]
    #[arg(long, value_name = "N")]
    pub width: Option<usize>,
    /// Outputs of a matmul, or tokens of a vocabulary [default: 2048, or 32128]
    #[arg(long, value_name = "N")]
    pub features: Option<usize>,
    /// Keys of an attention, or scores of a softmax [default: 128]
    #[arg(long, value_name = "N")]
    pub keys: Option<usize>,
    /// The weights' type: f32, f16 or int8 [default: f32, or f16 for matrix units]
    #[arg(long)]
    pub precision: Option<Precision>,
    /// Write the times as JSON
    #[arg(long)]
    pub json: bool,
}
