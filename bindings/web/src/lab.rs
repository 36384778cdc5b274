//! Checking, sanitizing and timing kernels. `edits` is JSON: texts by their names under `shaders/`.

use std::{collections::BTreeMap, time::Duration};

use js_sys::Function;
use serde_json::{Value, json};
use shadelate::{
    Device, Error, Result,
    gpu::{Gpu, SHADERS, Target},
    inspect::{Bench, Check, CheckOptions, Report, SpeedReport, Verdict},
};
use wasm_bindgen::prelude::*;

use crate::{
    device::OpenDevice,
    task::{Task, thrown, to_js},
};

/// A kernel, among shaders of which some may be edited.
struct Subject {
    check: Check,
    shaders: Target,
}

impl Subject {
    fn new(kernel: &str, edits: &str) -> Result<Self> {
        let edits: BTreeMap<String, String> =
            serde_json::from_str(edits).map_err(|error| Error::Options(format!("the edits: {error}")))?;
        let shaders = Target::portable().with_shader_texts(edits)?;
        let check = Check::of(&shaders).into_iter().find(|check| check.id() == kernel.replace(' ', "_"));
        Ok(Self { check: check.ok_or_else(|| Error::Options(format!("no kernel is called {kernel}")))?, shaders })
    }

    fn on(&self, device: &Device) -> Result<Gpu> {
        let Device::Gpu(gpu) = device else { return Err(Error::NoDevice("the CPU runs no shaders".into())) };
        Ok(gpu.clone().with_shaders_of(&self.shaders))
    }
}

/// With its counts as text too.
fn describe(verdict: &Verdict) -> Value {
    let mut value = json!(verdict);
    verdict.counts.iter().for_each(|counts| value["counts"]["text"] = counts.to_string().into());
    value
}

#[wasm_bindgen]
pub fn shaders() -> JsValue {
    to_js(&SHADERS.iter().copied().collect::<BTreeMap<_, _>>())
}

#[wasm_bindgen]
pub fn kernels() -> Vec<String> {
    Check::of(&Target::portable()).into_iter().map(|check| check.name).collect()
}

#[wasm_bindgen(js_name = filesOf)]
pub fn files_of(kernel: &str) -> Result<Vec<String>, JsValue> {
    Subject::new(kernel, "{}").and_then(|it| it.check.files(&Check::sanitized_targets(&it.shaders))).map_err(thrown)
}

#[wasm_bindgen]
pub fn sanitize(kernel: String, edits: String) -> Task {
    Task::new(async move {
        let (subject, options) = (Subject::new(&kernel, &edits)?, CheckOptions { counts: true, ..Default::default() });
        Ok(to_js(&describe(&subject.check.sanitize(&Check::sanitized_targets(&subject.shaders), &options))))
    })
}

#[wasm_bindgen]
pub fn check(device: &OpenDevice, kernel: String, edits: String) -> Task {
    let device = device.0.clone();
    Task::new(async move {
        let subject = Subject::new(&kernel, &edits)?;
        Ok(to_js(&describe(&subject.check.run_async(&subject.on(&device)?.into(), &CheckOptions::default()).await)))
    })
}

#[wasm_bindgen]
pub fn bench(device: &OpenDevice, kernel: String, edits: String) -> Task {
    let device = device.0.clone();
    Task::new(async move {
        let subject = Subject::new(&kernel, &edits)?;
        let gpu = subject.on(&device)?;
        let size = subject.check.usual_size(gpu.class());
        Ok(to_js(&Bench::run_async(&gpu, &[subject.check], size).await?))
    })
}

/// Checks every kernel, and then times generated models for up to so many seconds.
#[wasm_bindgen]
pub fn report(device: &OpenDevice, seconds: u32, on_progress: Function) -> Task {
    let device = device.0.clone();
    Task::new(async move {
        let tell = |event: Value| _ = on_progress.call1(&JsValue::NULL, &to_js(&event));
        // The sanitizer's verdict on a built-in kernel is the same on every machine.
        let (checks, options) = (Check::all(&device), CheckOptions { skip_sanitizer: true, ..Default::default() });
        let mut verdicts = Vec::new();
        for check in &checks {
            let verdict = check.run_async(&device, &options).await;
            tell(json!({ "stage": "check", "done": verdicts.len() + 1, "total": checks.len(), "verdict": verdict }));
            verdicts.push(verdict);
        }
        let (checks, time) = (Report::new(device.identity(), verdicts), Duration::from_secs(seconds.into()));
        let tell = |part: &str| tell(json!({ "stage": "bench", "part": part }));
        let report = SpeedReport::after_checks(checks, &device, time, tell).await;
        Ok(to_js(&json!({ "hasPassed": report.has_passed(), "text": report.to_string() })))
    })
}
