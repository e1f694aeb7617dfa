// Package doctor checks that a site could take part in a round.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/internal/neighbours"
	"consilium/node/internal/query"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/store"
)

const timedImages = 128

// Check is one of the doctor's findings.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

func finding(name, detail string, err error) Check {
	if err != nil {
		detail = err.Error()
	}
	return Check{name, err == nil, detail}
}

// Run checks a home. It takes from the node how that sets up a round, and how much of one it keeps for sending.
func Run(ctx context.Context, h *home.Home, round neighbours.RoundConfig, sendingTime func(*charter.Charter) time.Duration) ([]Check, error) {
	checks := []Check{finding("keys", "only the owner can read them", h.CheckKeys())}
	checks = append(checks, checkImages(ctx, h, sendingTime)...)
	if len(h.Founding.Pretrained()) > 0 {
		weights := finding("weights", "the pretrained weights are here", nil)
		if len(h.MissingWeights()) > 0 {
			weights = finding("weights warning", home.LacksWeightsText, nil)
		}
		checks = append(checks, weights)
	}
	free, err := store.CheckRoom(h.Dir)
	checks = append(checks, finding("disk", humanize.Bytes(free)+" free", err))

	checks = append(checks, checkProxy()...)

	var peers []admin.Peer
	s, err := home.Open(ctx, h, false)
	if running, ok := errors.AsType[*home.RunningError](err); ok {
		peers, err = running.Node.Peers(ctx)
		checks = append(checks, checkRounds(ctx, running.Node)...)
		checks = append(checks, finding("node", "it is running", errors.Join(err, running.Node.Close())))
	} else if checks = append(checks, finding("store", "it opens; the node is not running", err)); err == nil {
		checks = append(checks, checkRounds(ctx, query.New(s))...)
		peers, err = tryPeers(ctx, neighbours.Site{Site: s, Round: round})
		listening := "this site only dials out"
		if len(h.Settings.Listen) > 0 {
			listening = "free to listen on " + strings.Join(h.Settings.Listen, ", ")
		}
		checks = append(checks, finding("network", listening, errors.Join(err, s.Close())))
	}
	for _, p := range peers {
		check := Check{"member " + p.Name, p.Connected, p.Problem}
		switch {
		case p.Connected && p.Direct && p.Proxied:
			check.Detail = "reached through the proxy"
		case p.Connected && p.Direct:
			check.Detail = "reached"
		case p.Connected:
			check.Detail = "heard through other members"
		case len(p.Addresses) == 0 && s != nil:
			check.OK, check.Detail = true, "it has no address to try; run this again while both nodes run"
		case len(p.Addresses) > 0:
			check.Detail = fmt.Sprintf("not reached at %s: %s", strings.Join(p.Addresses, ", "), p.Problem)
		}
		checks = append(checks, check)
	}
	return checks, ctx.Err()
}

// checkRounds asks how the rounds really go, since a node may fail in a way that a fresh look at its home does not show.
func checkRounds(ctx context.Context, site admin.Site) (checks []Check) {
	status, err := site.Status(ctx)
	var faults []string
	for _, fault := range status.Faults {
		if fault.Cause != admin.NoQuorum { // the members' own lines tell of that
			faults = append(faults, fault.Text)
		}
	}
	if err == nil && faults != nil {
		err = errors.New(strings.Join(faults, " "))
	}
	if err != nil {
		checks = append(checks, finding("rounds", "", err))
	}
	for _, warning := range status.Warnings {
		checks = append(checks, finding("run warning", warning, nil))
	}
	return checks
}

func checkImages(ctx context.Context, h *home.Home, sendingTime func(*charter.Charter) time.Duration) []Check {
	if delegator, ok := tasks.For(h.Founding).(task.Delegator); ok && (h.Settings.Trainer != nil || h.Settings.Data != "") {
		return []Check{checkTrainer(ctx, h, delegator)}
	}
	if h.Settings.Data == "" {
		return []Check{finding("data", "none; this site only relays and votes", nil)}
	}
	images, err := h.TrainingImages(ctx)
	if err != nil {
		return []Check{finding("data", "", err)}
	}
	defer func() { _ = images.Close() }() // only read
	var counts []string
	for class, count := range images.Train.Counts() {
		counts = append(counts, fmt.Sprintf("%s %d", images.Train.Classes()[class], count))
	}
	detail := fmt.Sprintf("%d images to train on (%s), %d to validate, %d to test",
		images.Train.Len(), strings.Join(counts, ", "), images.Validation.Len(), images.Test.Len())
	if !h.Trains() {
		detail = fmt.Sprintf("%d images, none to train on in this study", images.Test.Len())
	}
	if skipped := images.Skipped; len(skipped) > 0 {
		detail += fmt.Sprintf("; %d files passed over, such as %s (%s)", len(skipped), skipped[0].Path, skipped[0].Reason)
	}
	checks := []Check{finding("data", detail, nil)}
	for _, warning := range images.Warnings {
		checks = append(checks, finding("data warning", warning, nil))
	}
	if h.Validates() || images.All.Len() == 0 {
		return checks
	}
	if h.Settings.Trainer != nil {
		checks = append(checks, checkDevice(ctx, h))
	}
	return append(checks, timeRound(ctx, h, images, sendingTime))
}

// statusOf is empty if there is none, since the check of the store reports why.
func statusOf(ctx context.Context, h *home.Home) (status admin.Status) {
	if site, err := query.Connect(ctx, h); err == nil {
		status, _ = site.Status(ctx)
		_ = site.Close()
	}
	return status
}

func timeRound(ctx context.Context, h *home.Home, images *data.Source, sendingTime func(*charter.Charter) time.Duration) Check {
	rules := new(*h.Founding)
	for _, setting := range statusOf(ctx, h).ChangedSettings {
		_, _ = tasks.Set(&rules.Settings, setting) // it was checked when it passed
	}
	if err := h.CheckMemory(rules, images); err != nil {
		return finding("memory", "", err)
	}
	timed := images.Train
	if !h.Trains() {
		timed = images.Test
	}
	var first []int
	for i, taken := 0, 0; i < timed.Len() && taken < timedImages; i++ {
		first, taken = append(first, i), taken+timed.Case(i).Len()
	}
	reader := tasks.For(rules).(task.ImageReader) // or no image would have been read
	timing, err := reader.Time(ctx, h.TaskSite(images), timed.Subset(first))
	if h.Offloads() {
		timing.Summary = "without the trainer, " + timing.Summary
	}
	timeout := rules.Exchange.RoundTimeout.Value
	switch allowed := timeout - sendingTime(rules); {
	case errors.Is(err, home.ErrNoStart):
		return finding("speed warning", "it cannot be measured until this site has the charter's weights", nil)
	case err != nil:
	case timing.Uncut > allowed:
		err = fmt.Errorf("%s. The others wait %v, which leaves no time to train; raise exchange.round_timeout", timing.Summary, timeout)
	case timing.Round > allowed:
		return finding("speed warning", fmt.Sprintf("%s. The others wait %v, so each round goes through a part of the images; raise exchange.round_timeout to let it finish", timing.Summary, timeout), nil)
	}
	return finding("speed", timing.Summary, err)
}

// tryPeers dials the members for a few seconds, as the node would, and sends them nothing.
func tryPeers(ctx context.Context, s neighbours.Site) (peers []admin.Peer, err error) {
	head, rules, err := s.Position()
	if err != nil {
		return nil, err
	}
	var members []aggregate.Peer
	for _, m := range rules.Keyring() {
		members = append(members, aggregate.Peer{Member: m})
	}
	network, err := s.Open(s.Admitted(head, members), s.Home.Settings.Listen)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, network.Close()) }()
	members = slices.DeleteFunc(members, func(p aggregate.Peer) bool { return p.Signing == s.Home.Self.SigningKey })
	for _, m := range members {
		peers = append(peers, query.DescribePeer(s.Site, m.Member))
		if err := network.Dial(m.Signing[:], s.Addresses(m.Signing)); err != nil {
			return nil, err
		}
	}
	unreached := func(p admin.Peer) bool { return !p.Direct }
	for deadline := time.Now().Add(reachPatience()); slices.ContainsFunc(peers, unreached) && time.Now().Before(deadline) && ctx.Err() == nil; {
		time.Sleep(100 * time.Millisecond)
		for i, m := range members {
			peers[i].Direct, peers[i].Problem = network.Link(m.Signing[:])
			peers[i].Connected, peers[i].Proxied = peers[i].Direct, network.Proxied(m.Signing[:])
		}
	}
	return peers, nil
}

// checkTrainer starts a second copy of the trainer only if the node does not run one.
func checkTrainer(ctx context.Context, h *home.Home, delegator task.Delegator) Check {
	count, err := tryTrainer(ctx, h, delegator)
	if errors.Is(err, home.ErrNoStart) {
		return finding("trainer warning", "it cannot be checked until this site has the charter's weights", nil)
	}
	return finding("trainer", fmt.Sprintf("it has the federation's model, and %d cases to train on", count), err)
}

func tryTrainer(ctx context.Context, h *home.Home, delegator task.Delegator) (count int, err error) {
	if running := statusOf(ctx, h).Trainer; running != nil {
		return running.Count, trouble(running)
	}
	return h.RunTrainerOnce(ctx, delegator)
}

func trouble(running *external.Health) error {
	switch {
	case running.Problem != "":
		return fmt.Errorf("%s; 'consilium status' has its last lines", running.Problem)
	case !running.Ready:
		return errors.New("it is still starting; ask again in a while, or see what it prints in the node's log")
	}
	return nil
}

// checkDevice is checkTrainer for a study whose model is built in.
func checkDevice(ctx context.Context, h *home.Home) Check {
	if !h.Offloads() {
		return finding("trainer", "this study has no use for it, as only a classifier's training can be handed over", nil)
	}
	var hardware string
	var err error
	if running := statusOf(ctx, h).Trainer; running != nil {
		hardware, err = running.Device, trouble(running)
	} else if hardware, err = external.TryDevice(ctx, h.Program()); errors.Is(err, external.ErrOwnModel) {
		return finding("trainer", "it has a model of its own, so the node trains this study's", nil)
	}
	return finding("trainer", "it "+h.DescribeDevice(hardware), err)
}
