//! The way in for other nodes. It is not for callers, so the OpenAPI description leaves it out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;

use crate::http::api::Api;
use crate::http::error::Problem;
use crate::peer::{PROTOCOL, VERSION};
use crate::refusal::Reason;
use crate::task;
use crate::version::Version;

pub(super) async fn connect(
    State(api): State<Arc<Api>>,
    request: Request,
) -> Result<Response, Problem> {
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(Problem::bad_request(format_args!(
            "this route is for nodes that speak {PROTOCOL}"
        )));
    }
    let permit = Arc::clone(&api.peer_connections).try_acquire_owned();
    let (node, permit) = (
        api.node.get()?,
        permit.map_err(|_| Reason::Busy.because("too many peers are connected"))?,
    );
    task::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            node.peer_service().serve(TokioIo::new(stream)).await;
        }
        drop(permit);
    });
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, [(VERSION, Version::CURRENT.0)]).into_response())
}
