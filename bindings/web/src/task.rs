//! Futures that JavaScript polls. It can then let the page breathe between steps, and it sees a panic.

use std::{
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use js_sys::{Array, Function, JSON, Reflect};
use serde::Serialize;
use shadelate::{BoxFuture, Error, Result};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Task(BoxFuture<'static, Result<JsValue>>);

struct Callback(Function);

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        _ = self.0.call0(&JsValue::NULL);
    }
}

impl Task {
    pub fn new<T: Into<JsValue>>(future: impl Future<Output = Result<T>> + 'static) -> Self {
        Self(Box::pin(async { future.await.map(Into::into) }))
    }
}

#[wasm_bindgen]
impl Task {
    /// An array of the result, once there is one. Until then, `wake` says when to ask again.
    pub fn poll(&mut self, wake: Function) -> Result<Option<Array>, JsValue> {
        match self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Callback(wake))))) {
            Poll::Ready(result) => Ok(Some(Array::of1(&result.map_err(thrown)?))),
            Poll::Pending => Ok(None),
        }
    }
}

/// An `Error` whose `kind` is the name of the variant.
pub fn thrown(error: Error) -> JsValue {
    let (thrown, debug) = (js_sys::Error::new(&error.to_string()), format!("{error:?}"));
    _ = Reflect::set(&thrown, &"kind".into(), &debug.split('(').next().into());
    thrown.into()
}

/// A plain object.
pub fn to_js(value: &impl Serialize) -> JsValue {
    JSON::parse(&serde_json::to_string(value).expect("it is plain data")).expect("it is JSON")
}
