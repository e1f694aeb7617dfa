package query

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"strings"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
)

// Status is where the stored site stands.
func (q *Reader) Status(ctx context.Context) (admin.Status, error) {
	h, err := q.Recent(ctx)
	if err != nil {
		return admin.Status{}, err
	}
	rules, err := q.site.Rules(h.head)
	if err != nil {
		return admin.Status{}, err
	}
	status := admin.Status{
		Name: q.home.Self.Name, Study: q.home.Founding.StudyName(), Federation: hex.EncodeToString(q.site.Federation[:]), Round: h.head.Round, Rounds: rules.Rounds, Height: h.head.Height,
		Done: h.head.Stage == aggregate.Done, Paused: h.head.Resting(), Alerts: h.alerts, Notices: h.Notices(q.home), StateHash: hex.EncodeToString(h.head.State[:]),
		ChosenRound: h.chosen(), Warnings: h.warnings(rules), LastScored: h.lastScored(),
		Phase: "stopped", Why: "The node is not running; start it with 'consilium run'.",
		ChangedSettings: []string{}, WaitingFor: []string{}, Lapsed: []string{}, Faults: []admin.Fault{}, Dropped: map[string]int64{},
	}
	if !h.trains {
		status.Round, status.Rounds = h.count()-1, 1
	}
	for _, motion := range h.head.Motions {
		if motion.Kind == aggregate.Set {
			status.ChangedSettings = append(status.ChangedSettings, motion.Setting)
		}
	}
	if !home.Begun(h.head) {
		status.StateHash, status.Problem = "", home.LacksWeightsText
	}
	if _, removed := q.site.Membership(h.head); removed {
		status.Phase, status.Why = "removed", RemovedText
	} else if status.Done {
		status.Phase, status.Why = "done", ExplainPhase("done", nil, rules)
	} else if h.head.Ended() {
		status.Phase, status.Why = "ended", ExplainPhase("ended", nil, rules)
	}
	if h.head.Stage >= aggregate.Attesting {
		status.Test = h.result(status.ChosenRound)
	}
	h.describeKind(&status, q.home)
	if status.Spending, err = q.site.Spending(ctx); err != nil {
		return status, err
	}
	if status.SamePatients, err = q.site.SpentOnPatientsOf(ctx, q.home.Founding); err != nil {
		return status, err
	}
	status.Proposals = []string{}
	for _, e := range q.site.Agenda().Awaiting(rules.Keyring(), q.home.Self.Name) {
		status.Proposals = append(status.Proposals, e.Name())
	}
	return status, err
}

// RemovedText is for the admin of a site that was put out.
const RemovedText = "A motion removed this site's key from the federation. Its checkpoints can still be exported."

// ExplainPhase says what a node in a phase is doing, and whom it waits for.
func ExplainPhase(phase string, awaited []string, rules *charter.Charter) string {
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
		return map[string]string{
			charter.Train:    "The run is finished; 'consilium export' writes the model.",
			charter.Census:   "The census is finished; 'consilium census' shows it.",
			charter.Evaluate: "The evaluation is finished; 'consilium status' shows its result.",
		}[rules.StudyKind()]
	case "ended":
		return "A motion ended this study for the next, and its checkpoints can still be exported. A site that was not admitted by then needs a new invitation."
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
		return "This site is taking a closing step: the census, the head, the calibration or the test."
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

// DescribePeer is what the home knows of another site.
func DescribePeer(s *home.Site, m aggregate.Member) admin.Peer {
	return admin.Peer{Name: m.Name, ID: gossip.PeerID(m.Signing[:]), Addresses: s.Addresses(m.Signing)}
}

// Peers lists the other members.
func (q *Reader) Peers(context.Context) ([]admin.Peer, error) {
	problem := "this site's node is not running"
	if head, _, err := q.site.Position(); err == nil && head.Ended() {
		problem = "this study has ended"
	}
	return PeersBy(q.site, func(ed25519.PublicKey) (bool, string) { return false, problem })
}

// PeersBy lists the other members, and asks link how each is reached.
func PeersBy(s *home.Site, link func(ed25519.PublicKey) (direct bool, problem string)) ([]admin.Peer, error) {
	_, rules, err := s.Position()
	if err != nil {
		return nil, err
	}
	peers := []admin.Peer{}
	for _, m := range rules.Keyring() {
		if m != s.Home.Self.Keys() {
			p := DescribePeer(s, m)
			p.Direct, p.Problem = link(m.Signing[:])
			p.Connected = p.Direct
			peers = append(peers, p)
		}
	}
	return peers, nil
}
