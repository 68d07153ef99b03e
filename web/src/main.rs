//! Builds the page and serves it on 127.0.0.1. `build CRATE..` and `serve PORT` each do only one of those, and
//! `build-quickly CRATE..` gives larger modules in half the time.

use std::path::{Component, Path};
use std::process::Command;

use tiny_http::{Header, Response, Server};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TARGET: &str = "wasm32-unknown-unknown";
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Leaves each crate's module and its bindings in `page/pkg`.
fn build(profile: &str, names: &[&str]) -> Result<()> {
    let folder = std::env::var_os("CARGO_TARGET_DIR")
        .map_or(Ok(Path::new(ROOT).join("target")), std::path::absolute)?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--profile", profile, "--target", TARGET, "--target-dir"]).arg(&folder);
    if !cargo.args(names.iter().flat_map(|name| ["--package", name])).current_dir(ROOT).status()?.success() {
        return Err(
            format!("the build failed. If the target is missing, run `rustup target add {TARGET}`").into()
        );
    }
    for name in names {
        let mut bindings = wasm_bindgen_cli_support::Bindgen::new();
        bindings
            .input_path(folder.join(format!("{TARGET}/{profile}/{name}.wasm")))
            .web(true)?
            .typescript(true);
        bindings
            .remove_name_section(true)
            .remove_producers_section(true)
            .omit_default_module_path(false)
            .generate(Path::new(ROOT).join("page/pkg"))?;
    }
    Ok(())
}

/// The type and contents of one of the page's files.
fn file(url: &str) -> Option<(&'static str, Vec<u8>)> {
    let name = url.split('?').next()?.strip_prefix('/')?;
    let name = Path::new(if name.is_empty() { "index.html" } else { name });
    let kind = match name.extension()?.to_str()? {
        _ if !name.components().all(|part| matches!(part, Component::Normal(_))) => return None,
        "html" => "text/html; charset=utf-8",
        "css" => "text/css",
        "js" => "text/javascript",
        "wasm" => "application/wasm",
        _ => return None,
    };
    Some((kind, std::fs::read(Path::new(ROOT).join("page").join(name)).ok()?))
}

fn serve(port: u16) -> Result<()> {
    let server = Server::http(("127.0.0.1", port)).map_err(|error| format!("port {port}: {error}"))?;
    println!("open http://{}/", server.server_addr());
    for request in server.incoming_requests() {
        let (status, (kind, bytes)) =
            file(request.url()).map_or((404, ("text/plain", "not found".into())), |found| (200, found));
        // With the last two, a page's clock counts in 5 microseconds and not 100.
        let headers = [
            ("Content-Type", kind),
            ("Cache-Control", "no-cache"),
            ("Cross-Origin-Opener-Policy", "same-origin"),
            ("Cross-Origin-Embedder-Policy", "require-corp"),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        // A visitor may leave before the answer.
        _ = request.respond(
            headers.fold(Response::from_data(bytes).with_status_code(status), Response::with_header),
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [] => build("release", &["demo"]).and_then(|()| serve(8080)),
        ["build", ref names @ ..] => build("release", names),
        ["build-quickly", ref names @ ..] => build("quick", names),
        ["serve", port] => serve(port.parse().map_err(|_| format!("`{port}` is not a port"))?),
        _ => Err("it takes nothing, `build CRATE..`, `build-quickly CRATE..` or `serve PORT`".into()),
    }
}
