//! The certificate authorities that are trusted.

use std::{env, path::Path, sync::Arc};

use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::CertificateDer};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use super::Network;

impl Network {
    /// The system's authorities, those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name, and Mozilla's, since a bare
    /// container has none.
    pub(crate) fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let mut authorities = load_native_certs().certs;
        if let Some(file) = self.variable(&["SSL_CERT_FILE"]) {
            let found = load_certs_from_paths(Some(Path::new(&file)), None);
            if found.certs.is_empty() {
                let cause = found.errors.first().map_or_else(|| "it is not PEM".to_owned(), ToString::to_string);
                return Err(format!("SSL_CERT_FILE names {file}, which gives no certificate ({cause})"));
            }
            authorities.extend(found.certs);
        }
        for folder in env::split_paths(&self.variable(&["SSL_CERT_DIR"]).unwrap_or_default()) {
            authorities.extend(load_certs_from_paths(None, Some(&folder)).certs);
        }
        authorities.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
        Ok(authorities)
    }

    /// The TLS config of a client that trusts the [authorities](Self::authorities).
    pub(crate) fn tls(&self) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities()?);
        let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
        Ok(builder.map_err(|error| error.to_string())?.with_root_certificates(roots).with_no_client_auth())
    }
}

pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the alternative takes minutes to build, for post-quantum keys alone")]
    Arc::new(rustls::crypto::ring::default_provider())
}
