//! The dashboard's static files, embedded from `web/`. They hold no data, so they need no token.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};
use include_dir::{Dir, File, include_dir};

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

/// The page loads from and talks to this server alone, cannot be framed, and has no way to turn text into HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

/// A route for each file, with `index.html` at `/`.
pub(super) fn routes() -> Router {
    add_folder(Router::new(), &WEB)
}

fn add_folder(router: Router, folder: &'static Dir) -> Router {
    folder.files().fold(folder.dirs().fold(router, add_folder), add_file)
}

fn add_file(router: Router, file: &'static File) -> Router {
    let name = file.path().to_string_lossy();
    let path = format!("/{}", name.trim_end_matches("index.html"));
    let headers = [
        (CONTENT_TYPE, mime_guess::from_path(file.path()).first_raw().unwrap_or("application/octet-stream")),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // Modules of two releases must not meet in one page.
        (CACHE_CONTROL, "no-cache"),
    ];
    router.route(&path, get((headers, file.contents())))
}
