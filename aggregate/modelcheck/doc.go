// Package modelcheck holds Promela models of what the protocol adds to Tendermint,
// for four members of whom one lies. Its test has Spin search all their states.
package modelcheck
