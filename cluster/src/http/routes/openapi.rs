//! Completes the OpenAPI description with what many routes share: their errors, and their parameters.

use std::collections::BTreeMap;

use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, Parameter};
use utoipa::openapi::schema::{ObjectBuilder, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder};

use crate::http::error::{Problem, code_of};
use crate::refusal::Reason;

#[derive(OpenApi)]
#[openapi(
    info(title = "barelog", description = "Replicated partitions. Offsets count records, from 0, and stay below 2^63. \
        Times are microseconds since 1970. Any node takes any request. An error's `outcome` says whether a write \
        may have taken effect. Later versions may add fields and codes."),
    components(schemas(Problem)),
    security((), ("token" = []))
)]
struct Description;

/// The description without its routes.
pub(super) fn begin() -> openapi::OpenApi {
    let (mut description, scheme) = (Description::openapi(), Http::new(HttpAuthScheme::Bearer));
    description
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(scheme));
    description
}

pub(super) fn complete(description: &mut openapi::OpenApi) {
    for (path, item) in &mut description.paths.paths {
        let is_for_partition = path.starts_with("/v1/partitions/");
        let writes =
            [&mut item.put, &mut item.post, &mut item.delete].map(|operation| (operation, true));
        for (operation, is_write) in writes.into_iter().chain([(&mut item.get, false)]) {
            let Some(operation) = operation else { continue };
            add_errors(operation, is_for_partition, is_write);
            let parameters = operation.parameters.get_or_insert_default();
            if is_for_partition {
                parameters.push(
                    Parameter::builder()
                        .name("Barelog-Forward")
                        .parameter_in(openapi::path::ParameterIn::Header)
                        .build()
                        .into(),
                );
            }
            for parameter in parameters {
                if let RefOr::T(parameter) = parameter {
                    describe(parameter);
                }
            }
        }
    }
}

fn describe(parameter: &mut Parameter) {
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let number = |least: u64| {
        ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(least)).maximum(Some(u64::MAX))
    };
    let (description, schema) = match parameter.name.as_str() {
        "name" | "consumer" => (
            "1 to 255 bytes of UTF-8. Since URL libraries drop the segments `.` and `..`, the \
             server ignores `%FF` before a name.",
            text().min_length(Some(1)).max_length(Some(barelog::limits::MAX_NAME)),
        ),
        "session" | "Barelog-Session" => (
            "The id that the opening of a session has given.",
            text().pattern(Some("^[0-9]+-[0-9]+$")),
        ),
        "partition_id" => (
            "Do it only if the partition has this id, and so has not been deleted and made again.",
            text().pattern(Some("^[0-9a-f]+-[0-9]+$")),
        ),
        "expected_position" => (
            "Do it only if this offset is stored, or with `none`, if none is.",
            text().pattern(Some("^(none|[0-9]+)$")),
        ),
        "Barelog-Request" => {
            ("The append's number in its session. The two headers go together.", number(0))
        }
        "Barelog-Forward" => (
            "With `no`, a node that is not the primary answers `not_primary`.",
            text().enum_values(Some(["yes", "no"])),
        ),
        "node" => ("The node's number.", number(1)),
        // The server takes all 64 bits, which the format `int64` would deny.
        "from" | "since" | "count" | "max_bytes" | "wait_ms" | "expected_offset" | "offset" => {
            return parameter.schema = Some(number(0).into());
        }
        "limit" => return parameter.schema = Some(number(1).into()),
        _ => return,
    };
    (parameter.description, parameter.schema) = (Some(description.into()), Some(schema.into()));
}

/// Adds a response for each status, which names its codes.
fn add_errors(operation: &mut Operation, is_for_partition: bool, is_write: bool) {
    use Reason::*;
    const NOT_PRIMARY: Reason = NotPrimary { primary: None };
    const WRONG_OFFSET: Reason = WrongOffset { next: 0 };
    const WRONG_POSITION: Reason = WrongPosition { position: None };
    const OUT_OF_RANGE: Reason = OutOfRange { next: 0 };
    const TRIMMED: Reason = Trimmed { first: 0 };

    let own: &[Reason] = match operation.operation_id.as_deref().unwrap_or_default() {
        "append" | "append_batch" => &[WRONG_OFFSET, SessionGone, Full],
        "import" => &[WRONG_OFFSET, Full],
        "read_one" => &[NoRecord, TRIMMED, Damaged],
        "read_range" => &[TRIMMED, Damaged],
        "create" | "set_policy" | "open_session" => &[Full],
        "delete" => &[WRONG_OFFSET],
        "trim" => &[WRONG_OFFSET, OUT_OF_RANGE],
        "position" => &[NoPosition],
        "set_position" => &[WRONG_POSITION, OUT_OF_RANGE, Full],
        "remove_position" => &[WRONG_POSITION],
        "list" | "members" | "overview" | "adopt_version" => &[NOT_PRIMARY, Conflict],
        "add_member" | "remove_member" | "drain" | "undrain" | "set_replicas" => {
            &[NOT_PRIMARY, Conflict]
        }
        _ => &[],
    };
    let shared: [(bool, &[Reason]); 5] = [
        (true, &[Unavailable]),
        (operation.security.is_none(), &[BadRequest, Unauthorized, Forbidden, Busy]),
        (is_for_partition, &[NOT_PRIMARY, NoPartition, NoRoute, WrongPartition, Conflict]),
        (is_write || own.contains(&NOT_PRIMARY), &[NoAnswer]),
        (operation.request_body.is_some(), &[TooSlow, TooLarge]),
    ];
    let mut codes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &reason in
        shared.iter().filter(|(applies, _)| *applies).flat_map(|(_, reasons)| *reasons).chain(own)
    {
        let (status, code) = code_of(reason);
        codes.entry(status.as_u16()).or_default().push(format!("`{code}`"));
    }
    for (status, codes) in codes {
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new()
            .description(codes.join(", "))
            .content("application/json", problem);
        operation.responses.responses.insert(status.to_string(), response.into());
    }
}
