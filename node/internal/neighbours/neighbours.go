// Package neighbours is what a site does with the others outside a round: whom it lets in, and what it asks and answers.
package neighbours

import (
	"crypto/ed25519"
	"slices"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/gossip/proxy"
	"consilium/node/charter"
	"consilium/node/internal/home"
)

// A RoundConfig gives a site's round under a charter, which bounds its messages and its state.
type RoundConfig func(*home.Site, *charter.Charter) aggregate.Config

// A Site is a home as its neighbours meet it.
type Site struct {
	*home.Site
	Round RoundConfig
}

// Admitted is who may connect: the members, and newcomers whose motion has a
// quorum. A newcomer itself knows today's members only from its invitation.
func (s Site) Admitted(head aggregate.Head, peers []aggregate.Peer) (keys []aggregate.Key) {
	for _, p := range peers {
		keys = append(keys, p.Signing)
	}
	if member, _ := s.Membership(head); !member {
		keys = append(keys, s.Outsiders(head)...)
	}
	return s.withSelf(keys)
}

// Outsiders are the contacts that were no members up to this head. They may have been admitted since.
func (s Site) Outsiders(head aggregate.Head) (keys []aggregate.Key) {
	members, former := s.Roll(head)
	for _, contact := range s.Contacts.All() {
		if key := contact.SigningKey; !home.HasKey(members, key) && !home.HasKey(former, key) && key != s.Home.Self.SigningKey {
			keys = append(keys, key)
		}
	}
	return keys
}

// withSelf leaves out a key that starts as an earlier one does, since the network knows keys by their start.
func (s Site) withSelf(others []aggregate.Key) []aggregate.Key {
	keys := []aggregate.Key{s.Home.Self.SigningKey}
	for _, key := range others {
		if !slices.ContainsFunc(keys, func(other aggregate.Key) bool { return [8]byte(other[:]) == [8]byte(key[:]) }) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b aggregate.Key) int { return slices.Compare(a[:], b[:]) })
	return keys
}

func (s Site) networkConfig(admitted []aggregate.Key) gossip.Config {
	config := gossip.Config{Key: s.Home.Identity().Signing, Federation: s.Federation, Consortium: s.Home.Founding.Consortium(), MaxMessage: s.Round(s.Site, s.Home.Founding).MaxMessage()}
	for _, key := range admitted {
		config.Members = append(config.Members, ed25519.PublicKey(key[:]))
	}
	for _, m := range s.Home.Joined.Members { // a proposal names none
		config.Chartered = append(config.Chartered, m.Addresses...)
	}
	config.Given = s.Contacts.Given()
	config.Proxy, _ = proxy.FromEnvironment() // the site may need none, so a bad one only fails the doctor
	return config
}

// Open starts a network that gives the admitted sites what the store holds.
func (s Site) Open(admitted []aggregate.Key, listen []string) (*gossip.Network, error) {
	config := s.networkConfig(admitted)
	config.Listen, config.Archive, config.Answer = listen, s.Store, s.answer
	return gossip.Open(config)
}

// openEmpty dials sites that may be no members. They are owed nothing, so its network holds nothing.
func (s Site) openEmpty(sites []aggregate.Key, listen []string) (*gossip.Network, error) {
	config := s.networkConfig(s.withSelf(sites))
	config.Listen, config.Archive = listen, emptyArchive{}
	network, err := gossip.Open(config)
	if err != nil {
		return nil, err
	}
	for _, key := range sites {
		_ = network.Dial(key[:], s.Addresses(key)) // a contact with a bad address stays unlinked
	}
	return network, nil
}

type emptyArchive struct{}

func (emptyArchive) MessageIDs(uint64) ([]gossip.ID, error) { return nil, nil }

func (emptyArchive) Message(uint64, gossip.ID) ([]byte, error) { return nil, nil }
