//! `/metrics`, for Prometheus. No label holds anything that a client chose.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    http::header::CONTENT_TYPE,
    middleware::Next,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::State;
use crate::pool::DeviceStatus;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.005, 2.0, 16))) as _);
        Self { requests: Family::default(), seconds }
    }
}

pub async fn count(app: State, request: Request, next: Next) -> Response {
    let path = ("path", request.extensions().get().map_or("other", MatchedPath::as_str).to_owned());
    let start = Instant::now();
    let response = next.run(request).await;
    app.metrics.requests.get_or_create(&[path.clone(), ("status", response.status().as_str().into())]).inc();
    app.metrics.seconds.get_or_create(&[path]).observe(start.elapsed().as_secs_f64());
    response
}

pub async fn report(app: State) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("shadelate");
    registry.register("requests", "Requests answered", app.metrics.requests.clone());
    registry.register("request_seconds", "Time to answer", app.metrics.seconds.clone());
    let taken = i64::from(app.settings.max_queue) - app.queue.available_permits() as i64;
    registry.register("queue_places", "Places taken in the queue", ConstGauge::new(taken));

    let devices = app.pool.devices();
    let each = || devices.iter().enumerate().map(|(index, status)| ([("device", index.to_string())], status));
    let mut gauge = |name, help, value: fn(&DeviceStatus) -> usize| {
        let family = Family::<Labels<1>, Gauge>::default();
        each().for_each(|(label, status)| _ = family.get_or_create(&label).set(value(status) as i64));
        registry.register(name, help, family);
    };
    gauge("device_up", "Whether the device works", |status| status.device.is_some().into());
    gauge("sentences", "Sentences waiting or running", |status| status.sentences);
    let mut counter = |name, help, value: fn(&DeviceStatus) -> u64| {
        let family = Family::<Labels<1>, Counter>::default();
        each().for_each(|(label, status)| _ = family.get_or_create(&label).inc_by(value(status)));
        registry.register(name, help, family);
    };
    counter("output_tokens", "Tokens decoded", |status| status.output_tokens);
    counter("steps", "Runs of a decoder", |status| status.steps);
    counter("device_failures", "Times that the device failed", |status| status.failures);

    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
