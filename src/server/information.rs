//! What the server says of itself, and its page.

use std::sync::Arc;

use axum::{Json, Router, http::header::CONTENT_TYPE, routing::get};
use serde_json::{Value, json};

use super::{
    App, State,
    refusal::{Handled, Refusal},
};
use crate::document::Format;

/// How long a page waits for typing to pause.
const TYPING_MILLISECONDS: u32 = 500;

pub async fn languages(app: State) -> Json<Value> {
    Json(json!(app.pool.languages()))
}

pub async fn settings(app: State) -> Json<Value> {
    let [source, target, _] = app.pool.pairs().next().expect("a pool has a pair");
    let language = |code| json!({ "code": code, "name": app.pool.language(code).map(|language| &language.name) });
    let has_keys = !app.settings.api_keys.is_empty();
    Json(json!({
        "charLimit": -1,
        "frontendTimeout": TYPING_MILLISECONDS,
        "apiKeys": has_keys,
        "keyRequired": has_keys,
        "suggestions": false,
        "filesTranslation": true,
        "supportedFilesFormat": Format::ENDINGS.map(|(ending, _)| format!(".{ending}")),
        "language": { "source": language(source), "target": language(target) },
    }))
}

pub async fn health(app: State) -> Handled {
    let works = app.pool.devices().iter().any(|status| status.device.is_some());
    if works { Ok(Json(json!({ "status": "ok" }))) } else { Err(Refusal::no_device()) }
}

pub fn page() -> Router<Arc<App>> {
    let file = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/page.css", file("text/css; charset=utf-8", include_str!("page/page.css")))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page/page.js")))
        .route("/words.js", file("text/javascript; charset=utf-8", include_str!("page/words.js")))
}
