//! A request in its vendor's format, to send or to show.

use super::format::{self, Head};
use super::transport::Body;
use super::{Remote, history, options};
use crate::model::{Request, WireRequest};

impl Remote {
    pub(super) fn head(&self, request: &Request) -> Head {
        let mut head = self.format.head(request);
        self.patches.iter().for_each(|patch| format::merge(&mut head.fields, patch));
        options::apply(request, &*self.format, &mut head.fields);
        request.refused_fields.iter().for_each(|field| format::remove(&mut head.fields, field));
        head
    }

    pub(super) fn body(&self, request: &Request, head: &Head) -> Body {
        history::encode(request, head, &self.name, &*self.format, &self.endpoint.known)
    }

    pub(super) fn wire_request(&self, request: &Request) -> WireRequest {
        let headers = self.endpoint.headers.iter().map(|(name, value)| {
            let shown = value.to_str().ok().filter(|_| !value.is_sensitive());
            (name.to_string(), shown.unwrap_or("[hidden]").to_owned())
        });
        let body: Vec<u8> = self.body(request, &self.head(request)).pieces().flatten().copied().collect();
        WireRequest {
            url: format!("{}/{}", self.endpoint.address(), self.path),
            headers: headers.collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
        }
    }
}
