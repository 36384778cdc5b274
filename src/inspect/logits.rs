use crate::{Error, Result, Translator, engine::Request};

/// The model's logits before each token of `target`, given `source` as one model input.
pub fn logits(translator: &mut Translator, source: &str, target: &[u32]) -> Result<Vec<Vec<f32>>> {
    let Translator { task, engine, .. } = translator;
    let request = task.request(&task.prefix, source)?;
    let vocabulary = engine.executor.graph()[engine.parts.logits].columns;
    let ends_early = target.iter().rev().skip(1).any(|&token| token == task.generation.rules.end_token);
    if target.len() > request.max_tokens || ends_early || target.iter().any(|&token| token as usize >= vocabulary) {
        let most = request.max_tokens;
        return Err(Error::Input(format!("a target has at most {most} tokens, below {vocabulary}, and ends once")));
    }
    engine.clear();
    engine.logits(Request { forced: target.to_vec(), ..request })
}
