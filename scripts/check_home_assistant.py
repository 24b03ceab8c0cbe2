#!/usr/bin/env python3
"""Show what Home Assistant's own code makes of a run's discovery messages.

Needs `pip install homeassistant paho-mqtt`, and a broker to which a run with `home_assistant = true`
is publishing. Starts Home Assistant's core with its MQTT integration and no web server, listens, and
prints each entity's states. Fails if it complains, or if an announced entity is missing.
"""

import argparse
import asyncio
import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from homeassistant import bootstrap, config_entries, const, core, loader
from homeassistant.components import image, mqtt
from homeassistant.helpers import entity_registry


class Complaints(logging.Handler):
    """Counts Home Assistant's warnings and errors."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        print("Home Assistant:", self.format(record), file=sys.stderr)


async def start(folder: str, host: str, port: int) -> Any:
    """Start the core and connect it to the broker, as its setup dialogue would."""
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.http = MagicMock()
    for component in ["http", "file_upload"]:
        hass.config.components.add(component)
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    await hass.config_entries.flow.async_configure(
        flow["flow_id"], {"broker": host, "port": port}
    )
    return hass


async def check(folder: str, host: str, port: int, seconds: float) -> bool:
    """Listen for `seconds`, and say whether all was well."""
    complaints = Complaints(logging.WARNING)
    logging.getLogger("homeassistant").addHandler(complaints)
    hass = await start(folder, host, port)
    announced: set[str] = set()
    states: dict[str, list[str]] = {}

    async def on_discovery(message: Any) -> None:
        if message.payload:
            announced.add(json.loads(message.payload)["unique_id"])

    async def on_change(event: Any) -> None:
        if state := event.data["new_state"]:
            kind = (
                state.attributes.get("event_type") if state.state[0].isdigit() else None
            )
            states.setdefault(state.entity_id, []).append(kind or state.state)

    hass.bus.async_listen(const.EVENT_STATE_CHANGED, on_change)
    await mqtt.async_subscribe(hass, "homeassistant/+/+/+/config", on_discovery)
    await asyncio.sleep(seconds)

    entries = entity_registry.async_get(hass).entities.values()
    missing = announced - {entry.unique_id for entry in entries}
    print(
        f"Home Assistant {const.__version__}: {len(announced)} announced, {len(missing)} missing"
    )
    for entity, seen in sorted(states.items()):
        print(f"{entity}: {' '.join(seen)}")
        if entity.startswith("image."):
            picture = (
                await hass.data[image.DATA_COMPONENT].get_entity(entity).async_image()
            )
            print(f"  {len(picture or b'')} bytes")
    await hass.async_stop()
    return bool(announced) and not missing and not complaints.count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(check(folder, args.host, args.port, args.seconds)))


if __name__ == "__main__":
    main()
