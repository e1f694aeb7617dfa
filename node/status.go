package node

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"strings"
	"time"

	"consilium/node/admin"
	"consilium/node/internal/query"
)

const doubledText = "one key is in use at two machines; stop one of them, or pass 'consilium members replace' if the key was stolen"

// Status is where the node stands, and what it waits for.
func (n *Node) Status(ctx context.Context) (admin.Status, error) {
	status, err := n.Reader.Status(ctx)
	status.Running = true
	v := n.view.Load()
	if v == nil {
		status.Phase, status.Why, status.Problem = "starting", "The node is reading its images and its store.", ""
		if a := n.asking.Load(); a != nil {
			status.Why = "The node is asking its neighbours for the pretrained weights. One that 'consilium peers' shows as linked must have them."
			traffic := a.Network.Traffic()
			status.Problem, status.BytesSent, status.BytesReceived = a.Problem, traffic.Sent, traffic.Received
		}
		if n.describeTrainer(&status); status.Trainer != nil {
			status.Why = "The node is waiting for its trainer to start."
		}
		status.Faults = faults(status, nil, time.Now())
		return status, err
	}
	if status.Phase != "removed" && v.Phase != "ended" {
		status.Phase, status.Why = v.Phase, query.ExplainPhase(v.Phase, v.Awaited, v.rules)
		status.WaitingFor = append(status.WaitingFor, v.Awaited...)
	}
	if status.Phase == "paused" && v.Head.Halted {
		status.Why = "The trust gate paused the federation; see its alert. A quorum of admins can 'consilium rollback ROUND', or 'consilium resume' as it is."
	}
	traffic := v.network.Traffic()
	status.Problem, status.UpdateBytes = v.problem, v.updateBytes
	status.BytesSent, status.BytesReceived = v.earlier.Sent+traffic.Sent, v.earlier.Received+traffic.Received
	status.Abstains, status.Lapsed = v.abstains, append(status.Lapsed, v.lapsed...)
	if n.describeTrainer(&status); status.Done {
		status.Abstains = ""
	}
	status.Age = time.Since(v.at)
	for _, p := range v.Peers {
		if p.Member == n.home.Self.Keys() {
			status.TrainCount = int(p.Size)
		}
		if p.Doubled {
			status.Problem = strings.TrimSpace(fmt.Sprintf("%s At %s, %s.", status.Problem, p.Name, doubledText))
		}
	}
	status.Dropped = addCounts(v.earlier.Dropped, traffic.Dropped)
	if status.Faults = faults(status, v, time.Now()); len(status.Faults) > 0 && status.Faults[0].Cause == admin.Stuck {
		status.Why = status.Faults[0].Text
	}
	return status, err
}

func addCounts(a, b map[string]int64) map[string]int64 {
	sum := map[string]int64{}
	maps.Copy(sum, a)
	for name, count := range b {
		sum[name] += count
	}
	return sum
}

// Peers lists the other members, and the newcomers that may connect.
func (n *Node) Peers(context.Context) ([]admin.Peer, error) {
	if a := n.asking.Load(); a != nil {
		return query.PeersBy(n.site, a.Network.Link)
	}
	v := n.view.Load()
	if v == nil {
		return query.PeersBy(n.site, func(ed25519.PublicKey) (bool, string) { return false, "this site's node is still starting" })
	}
	peers := []admin.Peer{}
	for _, known := range v.Peers {
		if known.Member != n.home.Self.Keys() {
			p := query.DescribePeer(n.site, known.Member)
			p.Round, p.Newcomer, p.TrainCount, p.Weight = known.Round, known.Guest, int(known.Size), int(known.Weight)
			p.Direct, p.Problem = v.network.Link(known.Signing[:])
			p.Proxied = v.network.Proxied(known.Signing[:])
			if p.Connected = !known.Silent && (known.Heard && !known.Overdue || p.Direct); p.Direct && known.Silent {
				p.Problem = "its connection is open, but it has fallen silent; its node may be frozen, or the network cut"
			} else if p.Overdue = p.Direct && known.Overdue; p.Overdue {
				p.Problem = "it has missed its last heartbeats; its node may be frozen or overloaded, or the network cut"
			}
			if known.Doubled {
				p.Problem = doubledText
			}
			peers = append(peers, p)
		}
	}
	return peers, nil
}
