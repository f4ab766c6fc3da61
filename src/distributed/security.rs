//! TLS and shared-secret authentication.

use std::fmt::{self, Debug, Formatter};
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use datafusion::common::{Result, config_datafusion_err, config_err};
use subtle::ConstantTimeEq;
use tonic::codegen::http::HeaderValue;
use tonic::transport::{Certificate, ClientTlsConfig};
use tonic::{Request, Status};
use url::{Host, Url};

pub(super) const AUTHORIZATION_HEADER: &str = "authorization";

/// Workers do not rate-limit authentication attempts, so the secret must be too long to
/// brute-force.
const MIN_SECRET_BYTES: usize = 16;

/// TLS and authentication settings of a cluster. Use the same settings for the client and every
/// worker.
///
/// The default has neither TLS nor a secret, and is accepted only for loopback addresses.
#[derive(Clone, Default)]
pub struct Security {
    ca_certificate: Option<Certificate>,
    secret: Option<HeaderValue>,
}

impl Debug for Security {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_struct("Security")
            .field("tls", &self.has_tls())
            .field("secret", &self.has_secret())
            .finish()
    }
}

impl Security {
    /// Connects to workers over TLS, and trusts certificates signed by the CA certificate `pem`.
    #[must_use]
    pub fn with_authority(self, pem: impl AsRef<[u8]>) -> Self {
        let ca_certificate = Some(Certificate::from_pem(pem));
        Self {
            ca_certificate,
            ..self
        }
    }

    /// Sets the shared secret that workers require with every request. Fails if `secret` is shorter
    /// than 16 bytes.
    pub fn with_secret(self, secret: &str) -> Result<Self> {
        if secret.len() < MIN_SECRET_BYTES {
            return config_err!(
                "the cluster secret must be at least {MIN_SECRET_BYTES} bytes long"
            );
        }
        let header = format!("Bearer {}", STANDARD_NO_PAD.encode(secret));
        let mut header = HeaderValue::try_from(header)
            .map_err(|error| config_datafusion_err!("invalid cluster secret: {error}"))?;
        header.set_sensitive(true);
        let secret = Some(header);
        Ok(Self { secret, ..self })
    }

    pub(super) fn has_tls(&self) -> bool {
        self.ca_certificate.is_some()
    }

    pub(super) fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    pub(super) fn authorization_header(&self) -> Option<HeaderValue> {
        self.secret.clone()
    }

    pub(super) fn create_client_tls_config(&self) -> Option<ClientTlsConfig> {
        let create_config = |ca_certificate| ClientTlsConfig::new().ca_certificate(ca_certificate);
        self.ca_certificate.clone().map(create_config)
    }

    /// Parses `address`, in the form `HOST:PORT`, to a worker URL. Fails for a non-loopback host
    /// unless both TLS and a secret are configured.
    pub(super) fn parse_worker_url(&self, address: &str) -> Result<Url> {
        let scheme = if self.has_tls() { "https" } else { "http" };
        let has_port = (address.rsplit_once(':')).is_some_and(|(_, p)| p.parse::<u16>().is_ok());
        let url = Url::parse(&format!("{scheme}://{address}")).ok();
        let Some(url) = url.filter(|_| has_port && !address.contains(['/', '@', '?', '#'])) else {
            return config_err!("invalid worker address '{address}': expected HOST:PORT");
        };
        let is_loopback = match url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => IpAddr::from(ip).to_canonical().is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        };
        if !(is_loopback || self.has_tls() && self.has_secret()) {
            return config_err!(
                "worker {address} is not a loopback address, so it requires TLS and a secret"
            );
        }
        Ok(url)
    }

    /// Rejects `request` if a secret is configured and the authorization header does not match it.
    pub(super) fn authenticate(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let provided = request.metadata().get(AUTHORIZATION_HEADER);
        let provided = provided.map_or(&[][..], |value| value.as_bytes());
        match &self.secret {
            Some(secret) if !bool::from(secret.as_bytes().ct_eq(provided)) => {
                Err(Status::unauthenticated("the secret is wrong or missing"))
            }
            _ => Ok(request),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_loopback_address_requires_tls_and_secret() {
        let insecure = Security::default();
        for address in ["127.0.0.1:80", "localhost:7171", "[::1]:7171"] {
            assert_eq!(insecure.parse_worker_url(address).unwrap().scheme(), "http");
        }
        let secret = insecure.clone().with_secret("0123456789abcdef").unwrap();
        for incomplete in [&insecure, &secret, &insecure.clone().with_authority("")] {
            let error = incomplete
                .parse_worker_url("node.invalid:7171")
                .unwrap_err();
            assert!(error.to_string().contains("requires TLS and a secret"));
        }
        let url = secret
            .with_authority("")
            .parse_worker_url("node.invalid:7171");
        assert_eq!(url.unwrap().as_str(), "https://node.invalid:7171/");
    }

    #[test]
    fn address_must_be_host_and_port() {
        for address in [
            "",
            "localhost",
            "localhost:x",
            "http://localhost:1",
            "a@localhost:1",
        ] {
            let error = Security::default().parse_worker_url(address).unwrap_err();
            assert!(
                error.to_string().contains("expected HOST:PORT"),
                "{address}"
            );
        }
    }

    #[test]
    fn secret_has_minimum_length_and_is_redacted() {
        assert!(Security::default().with_secret("short").is_err());
        let security = Security::default().with_secret("0123456789abcdef").unwrap();
        let debug_output = format!("{security:?}");
        assert_eq!(debug_output, "Security { tls: false, secret: true }");
    }
}
