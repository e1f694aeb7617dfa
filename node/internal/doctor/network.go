package doctor

import (
	"time"

	"consilium/gossip/proxy"
)

// checkProxy says which proxy the members are tried through. A running node has its own environment, and its links tell of that.
func checkProxy() []Check {
	switch p, err := proxy.FromEnvironment(); {
	case err != nil:
		return []Check{finding("proxy", "", err)}
	case p != nil:
		return []Check{finding("proxy", "members are dialled through "+p.String()+", and directly; a service needs the same HTTPS_PROXY", nil)}
	}
	return nil
}

// reachPatience lasts, behind a proxy, until a silent DNS and the direct dial have given up, for only then is the proxy's refusal known.
func reachPatience() time.Duration {
	if p, _ := proxy.FromEnvironment(); p != nil {
		return 20 * time.Second
	}
	return 6 * time.Second
}
