//! The read-only web page, and YARN's REST API beside it. Pages are whole HTML, which a small
//! script fetches again to keep them live. Nothing is loaded from anywhere else.

mod history;
mod pages;

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use askama::Template;
use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use history::History;
use pages::Filter;
use tokio::net::TcpListener;

use crate::{
    cluster::{Mirror, now},
    time::Time,
    yarn::rest,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const YARN_API: &str = "/ws/v1/cluster";

struct Site {
    mirror: Arc<Mirror>,
    history: Mutex<History>,
    hosts: Vec<String>,
    started: Time,
}

/// Serves for ever. `hosts` are names to answer to besides those of loopback.
pub async fn serve(
    listener: TcpListener,
    mirror: Arc<Mirror>,
    hosts: Vec<String>,
) -> std::io::Result<()> {
    let site = Arc::new(Site {
        mirror,
        history: Mutex::default(),
        hosts,
        started: now(),
    });
    let asset =
        |kind: &'static str, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    let router = Router::new()
        .route("/", get(queues))
        .route("/queues/{path}", get(queue))
        .route("/nodes", get(nodes))
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route(
            "/live.js",
            asset("text/javascript", include_str!("live.js")),
        )
        .route(YARN_API, get(yarn))
        .route(&format!("{YARN_API}/"), get(yarn))
        .route(&format!("{YARN_API}/{{*resource}}"), get(yarn))
        .route("/cluster", get(queues))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site.clone());
    let sampling = async {
        loop {
            site.sample();
            tokio::time::sleep(history::INTERVAL).await;
        }
    };
    tokio::select! {
        outcome = axum::serve(listener, router).into_future() => outcome,
        () = sampling => Ok(()),
    }
}

impl Site {
    fn sample(&self) {
        let mut model = self.mirror.lock();
        model.core.advance(0);
        if let Ok(mut history) = self.history.lock() {
            history.sample(&model.core);
        }
    }
}

/// Another site can point a name of its own at this address and so read it from a browser, but the
/// request then bears that name.
async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let authority = request
        .headers()
        .get(header::HOST)
        .and_then(|host| host.to_str().ok()?.parse::<http::uri::Authority>().ok());
    let known = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
            || site
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|known| known.eq_ignore_ascii_case(host))
    });
    if !known {
        return (
            StatusCode::FORBIDDEN,
            "This server answers only to localhost; see --allow-host.\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn queues(site: State<Arc<Site>>, filter: Query<Filter>) -> Response {
    queue(site, Path(crate::queues::path::ROOT.into()), filter).await
}

async fn queue(
    State(site): State<Arc<Site>>,
    Path(path): Path<String>,
    Query(filter): Query<Filter>,
) -> Response {
    let model = site.mirror.lock();
    let page = site
        .history
        .lock()
        .ok()
        .and_then(|history| pages::QueuePage::new(&model.core, &history, &path, filter));
    drop(model);
    page.map_or_else(
        || (StatusCode::NOT_FOUND, render(&pages::MissingPage { path })).into_response(),
        |page| render(&page),
    )
}

async fn nodes(State(site): State<Arc<Site>>, Query(filter): Query<Filter>) -> Response {
    let page = pages::NodesPage::new(&site.mirror.lock().core, filter);
    render(&page)
}

fn render(page: &impl Template) -> Response {
    page.render()
        .map(Html)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response()
}

async fn yarn(
    State(site): State<Arc<Site>>,
    uri: Uri,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Response {
    let mut query = rest::Query::new();
    for (key, value) in pairs {
        // A list may come as one value with commas or as the same key again.
        query
            .entry(key)
            .and_modify(|list| *list = format!("{list},{value}"))
            .or_insert(value);
    }
    let resource = uri.path().trim_start_matches(YARN_API).replace("%3A", ":");
    let answer = rest::answer(&site.mirror.lock().core, site.started, &resource, &query);
    let (status, body) = answer.map_or_else(|error| error.reply(), |body| (200, body));
    (StatusCode::from_u16(status).unwrap_or_default(), Json(body)).into_response()
}
