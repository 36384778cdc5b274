//! `shadelate check`, `profile` and `tune`.

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
};

use anyhow::{Context, Result, bail, ensure};
use shadelate::{
    Device, DeviceChoice,
    inspect::{self, Check, Profile},
    text::Lines,
};

use crate::{
    args::{CheckArgs, ProfileArgs},
    options::TranslatorArgs,
};

const SAMPLE: &str = "The committee will meet again on Thursday to discuss the new budget for the city's schools.";

pub fn check(args: &CheckArgs) -> Result<()> {
    let choice = if matches!(args.device, DeviceChoice::Auto) { &DeviceChoice::Gpu } else { &args.device };
    let Device::Gpu(gpu) = pollster::block_on(choice.open())? else {
        bail!("the CPU is the reference; name an adapter to check")
    };
    let gpu = gpu.with_matrix_units();
    let mut checks = Check::all(&gpu);
    checks.retain(|check| check.name.contains(&args.filter));
    ensure!(!checks.is_empty(), "no kernel's name contains {:?}", args.filter);

    let mut out = io::stdout().lock();
    writeln!(out, "{}\n{:<28} {:>5} {:>11} {:>9}", gpu.identity(), "kernel", "cases", "worst error", "tolerance")?;
    let mut failed = 0;
    for check in &checks {
        let verdict = check.run(&gpu, args.seed);
        match verdict.as_ref().map(|verdict| (verdict, &verdict.failure)) {
            Ok((verdict, None)) => {
                writeln!(
                    out,
                    "{:<28} {:>5} {:>11.1e} {:>9.1e}",
                    check.name, verdict.cases, verdict.error, verdict.tolerance
                )?;
                continue;
            }
            Ok((_, Some(failure))) => writeln!(out, "{:<28} FAILED: {failure}", check.name)?,
            Err(error) => writeln!(out, "{:<28} FAILED: {error}", check.name)?,
        }
        failed += 1;
    }
    ensure!(failed == 0, "{failed} of {} kernels differ from the CPU reference", checks.len());
    Ok(())
}

pub fn profile(args: &ProfileArgs) -> Result<()> {
    let lines = match &args.file {
        Some(path) => {
            let read = || {
                Lines::new(BufReader::new(File::open(path)?), "utf-8")?
                    .map(|line| Ok(line?.text))
                    .collect::<Result<Vec<_>>>()
            };
            read().with_context(|| format!("cannot read {}", path.display()))?
        }
        None => vec![SAMPLE.to_owned()],
    };
    let profile = Profile::record(&mut args.translator.load()?, &lines)?;
    if let Some(path) = &args.trace {
        fs::write(path, profile.trace()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut out = io::stdout();
    Ok(if args.each_layer { write!(out, "{profile:#}") } else { write!(out, "{profile}") }?)
}

pub fn tune(args: &TranslatorArgs) -> Result<()> {
    let path = inspect::tune(&args.load()?, |trial| {
        let ((built_in, before), (winner, after)) = (trial.built_in, trial.winner);
        let gain =
            if winner == built_in { String::new() } else { format!(", {:.2}x as fast as {built_in}", before / after) };
        // Tuning goes on if nobody is reading.
        _ = writeln!(io::stdout(), "{:<34} {:>10.1} µs  {winner}{gain}", trial.shape, after * 1e6);
    })?;
    eprintln!("the winners are in {}", path.display());
    Ok(())
}
