package node

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/admin"
	"consilium/node/charter"
)

// Status is where the stored site stands.
func (s *site) Status(ctx context.Context) (admin.Status, error) {
	h, err := s.history(ctx)
	if err != nil {
		return admin.Status{}, err
	}
	rules, err := s.founding.After(h.head.Motions...)
	if err != nil {
		return admin.Status{}, err
	}
	status := admin.Status{
		Name: s.self.Name, Federation: hex.EncodeToString(s.federation[:]), Round: h.head.Round, Rounds: rules.Rounds, Height: h.head.Height,
		Done: h.head.Stage == aggregate.Done, Paused: h.head.Resting(), Alerts: h.alerts, Notices: s.notices(h), StateHash: hex.EncodeToString(h.head.State[:]),
		ChosenRound: h.chosen(), Warnings: h.warnings(rules),
		Phase: "stopped", Why: "The node is not running; start it with 'consilium run'.",
		ChangedSettings: []string{}, WaitingFor: []string{}, Lapsed: []string{}, Dropped: map[string]int64{},
	}
	for _, motion := range h.head.Motions {
		if motion.Kind == aggregate.Set {
			status.ChangedSettings = append(status.ChangedSettings, motion.Setting)
		}
	}
	if !begun(h.head) {
		status.StateHash, status.Problem = "", lacksWeights
	}
	if _, removed := s.membership(h.head); removed {
		status.Phase, status.Why = "removed", removedText
	} else if status.Done {
		status.Phase, status.Why = "done", explainPhase("done", nil, rules)
	}
	if h.head.Stage >= aggregate.Attesting {
		status.Test = h.test(status.ChosenRound)
	}
	status.Spending, err = s.spending(ctx)
	return status, err
}

const doubledText = "one key is in use at two machines; stop one of them, or pass 'consilium members replace' if the key was stolen"

const removedText = "A motion removed this site's key from the federation. Its checkpoints can still be exported."

// Status is where the node stands, and what it waits for.
func (n *Node) Status(ctx context.Context) (admin.Status, error) {
	status, err := n.site.Status(ctx)
	status.Running = true
	v := n.view.Load()
	if v == nil {
		status.Phase, status.Why, status.Problem = "starting", "The node is reading its images and its store.", ""
		if a := n.asking.Load(); a != nil {
			status.Why = "The node is asking its neighbours for the pretrained weights. One that 'consilium peers' shows as linked must have them."
			traffic := a.network.Traffic()
			status.Problem, status.BytesSent, status.BytesReceived = a.problem, traffic.Sent, traffic.Received
		}
		if n.describeTrainer(&status); status.Trainer != nil {
			status.Why = "The node is waiting for its trainer to start."
		}
		return status, err
	}
	if status.Phase != "removed" {
		status.Phase, status.Why = v.Phase, explainPhase(v.Phase, v.Awaited, v.rules)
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
	for _, p := range v.Peers {
		if p.Doubled {
			status.Problem = strings.TrimSpace(fmt.Sprintf("%s At %s, %s.", status.Problem, p.Name, doubledText))
		}
	}
	status.Dropped = addCounts(v.earlier.Dropped, traffic.Dropped)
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

func explainPhase(phase string, awaited []string, rules *charter.Charter) string {
	who := strings.Join(awaited, ", ")
	waiting := ""
	if who != "" {
		waiting = " Waiting for " + who + "."
	}
	switch members := len(rules.Members); phase {
	case "joining":
		return "This site is no member yet. Once a quorum of admins has signed its motion it can connect, catch up and be admitted."
	case "catching up":
		return "This site is behind, and is fetching what it missed from " + who + "."
	case "done":
		return "The run is finished; 'consilium export' writes the model."
	case "no quorum":
		return fmt.Sprintf("Only %d of the %d members can be heard, and a decision needs %d.%s 'consilium peers' gives the likely cause.",
			members-len(awaited), members, aggregate.Quorum(members), waiting)
	case "paused":
		return "A motion paused the federation. It goes on when a quorum of admins run 'consilium resume'."
	case "fetching":
		return "The record is decided, and this site is fetching what it names."
	case "revealing":
		return "The record is decided, and the members are revealing the shares that unmask the sum." + waiting
	case "training":
		return "This site is training on its own images."
	case "scoring":
		return "This site is scoring the final model on its test images."
	case "too few sites":
		if rules.Private() {
			return fmt.Sprintf("A round needs %d sites with images and privacy budget, and fewer are ready.%s "+
				"If one that has budget is gone for good, 'consilium members remove' lets the run end.", rules.Exchange.MinSites, waiting)
		}
		return fmt.Sprintf("A round needs %d sites with images (exchange.min_sites), and fewer are ready.%s", rules.Exchange.MinSites, waiting)
	case "summing":
		return "The contributions are in, and the sites are each summing a slice of them." + waiting
	case "agreeing":
		return "The members are voting on the next record." + waiting
	}
	if who == "" {
		return "The last rounds were void, so the next one starts after a pause."
	}
	return fmt.Sprintf("The round is open for contributions.%s A silent site is left out after %v, and a slow one after %v.",
		waiting, rules.Exchange.DropoutAfter.Value, rules.Exchange.RoundTimeout.Value)
}

// addresses is where to dial a site: where it last was, and what the charter's
// file says, which an admin may have corrected by hand.
func (s *site) addresses(key charter.Key) []string {
	all := slices.Concat(addressesIn(s.contacts.all(), key), addressesIn(s.founding.Members, key))
	slices.Sort(all)
	return append([]string{}, slices.Compact(all)...)
}

func (s *site) describePeer(m aggregate.Member) admin.Peer {
	return admin.Peer{Name: m.Name, ID: gossip.PeerID(m.Signing[:]), Addresses: s.addresses(m.Signing)}
}

// Peers lists the other members.
func (s *site) Peers(context.Context) ([]admin.Peer, error) {
	return s.peersBy(func(ed25519.PublicKey) (bool, string) { return false, "this site's node is not running" })
}

func (s *site) peersBy(link func(ed25519.PublicKey) (direct bool, problem string)) ([]admin.Peer, error) {
	_, rules, err := s.position()
	if err != nil {
		return nil, err
	}
	peers := []admin.Peer{}
	for _, m := range rules.Keyring() {
		if m != s.self.Keys() {
			p := s.describePeer(m)
			p.Direct, p.Problem = link(m.Signing[:])
			p.Connected = p.Direct
			peers = append(peers, p)
		}
	}
	return peers, nil
}

// Peers lists the other members, and the newcomers that may connect.
func (n *Node) Peers(context.Context) ([]admin.Peer, error) {
	if a := n.asking.Load(); a != nil {
		return n.peersBy(a.network.Link)
	}
	v := n.view.Load()
	if v == nil {
		return n.peersBy(func(ed25519.PublicKey) (bool, string) { return false, "this site's node is still starting" })
	}
	peers := []admin.Peer{}
	for _, known := range v.Peers {
		if known.Member != n.self.Keys() {
			p := n.describePeer(known.Member)
			p.Round, p.Newcomer, p.TrainCount, p.Weight = known.Round, known.Guest, int(known.Size), int(known.Weight)
			p.Direct, p.Problem = v.network.Link(known.Signing[:])
			if p.Connected = !known.Silent && (known.Heard || p.Direct); p.Direct && known.Silent {
				p.Problem = "its connection is open, but it has fallen silent; its node may be frozen, or the network cut"
			}
			if known.Doubled {
				p.Problem = doubledText
			}
			peers = append(peers, p)
		}
	}
	return peers, nil
}
