"""Everything that must be equal for a comparison to be fair. It names no method."""

from common.runtime.threads import wait_without_hogging

wait_without_hogging()
