//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Scratch, wait_for};

/// One tab.
pub struct Browser {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Script errors, and anything that the page's own policy blocked.
    pub complaints: Vec<Value>,
}

impl Browser {
    pub fn open(scratch: &Scratch, url: &str, width: u32, height: u32) -> Self {
        // The sandbox does not start as root. No name resolves, so it talks to our server alone.
        let script = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
            --disable-background-networking --no-proxy-server \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
            --user-data-dir=profile --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1 </dev/null";
        let mut command = scratch.program("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut chromium = command.spawn().unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut tab = Self { chromium, replies, session: None, calls: 0, complaints: Vec::new() };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        tab.session = Some(tab.call("Target.attachToTarget", attach)["sessionId"].take());
        tab.call("Runtime.enable", json!({}));
        tab.call("Log.enable", json!({}));
        tab.resize(width, height);
        tab.visit(url);
        tab
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn visit(&mut self, url: &str) {
        self.value("window.left = true");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("!window.left && document.readyState === 'complete'");
    }

    pub fn download_to(&mut self, folder: &Path) {
        self.call("Page.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
    }

    /// Leaves requests for pictures unanswered, or lets them through again.
    pub fn hold_pictures(&mut self, hold: bool) {
        let pictures = json!({"patterns": [{"urlPattern": "*/picture\\?*"}]});
        self.call(if hold { "Fetch.enable" } else { "Fetch.disable" }, pictures);
    }

    /// Waits on the page's own clock, so its earlier timers have run however busy the machine is.
    pub fn let_pass(&mut self, seconds: u32) {
        self.value(&format!("new Promise((done) => setTimeout(done, {seconds}000))"));
    }

    /// Saves what is on the screen, if `FRAMEPIPE_SCREENSHOTS` names a folder.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("FRAMEPIPE_SCREENSHOTS") else { return };
        let path = Path::new(&folder).join(format!("{name}-{}.png", self.value("innerWidth")));
        let shot = self.call("Page.captureScreenshot", json!({}));
        std::fs::write(path, gst::glib::base64_decode(shot["data"].as_str().unwrap())).unwrap();
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let pipe = self.chromium.stdin.as_mut().unwrap();
        pipe.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium is missing or has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return message["result"].take();
            }
            let blocked = message["params"]["entry"]["source"] == "security";
            if blocked || message["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(message);
            }
        }
    }

    /// The value of a JavaScript expression, in which `$` is `querySelector`; null if it throws.
    pub fn value(&mut self, expression: &str) -> Value {
        let script = format!("(($) => {expression})((s) => document.querySelector(s))");
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn text(&mut self, expression: &str) -> String {
        self.value(expression).as_str().expect(expression).to_owned()
    }

    pub fn wait_until(&mut self, condition: &str) {
        wait_for(condition, || (self.value(condition) == true).then_some(()));
    }

    /// Clicks with the mouse at fractions of an element's width and height.
    pub fn click_at(&mut self, selector: &str, across: f64, down: f64) {
        self.value(&format!("$('{selector}').scrollIntoView({{block: 'center'}})"));
        let area = self.value(&format!("$('{selector}').getBoundingClientRect().toJSON()"));
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|k| area[k].as_f64().unwrap());
        let (x, y) = (x + across * width, y + down * height);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn click(&mut self, selector: &str) {
        self.click_at(selector, 0.5, 0.5);
    }

    /// Replaces a field's text.
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.value(&format!("$('{selector}').select()"));
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It shuts down, with all its processes, when its pipe closes.
        drop(self.chromium.stdin.take());
        let _ = self.chromium.wait();
    }
}
