package barelog

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A roster is the nodes that the user has named.
type roster struct {
	scheme    string
	addresses []string
}

func parseRoster(text string) (roster, error) {
	refuse := func(why string) (roster, error) {
		return roster{}, errorf(ErrInvalid,
			"the roster %s; write it like http://HOST:PORT,HOST:PORT or https://HOST:PORT", why)
	}
	// This comes first, so that no message quotes a password.
	if strings.Contains(text, "@") {
		return refuse("takes no user or password")
	}
	scheme, entries, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	if scheme != "http" && scheme != "https" {
		return refuse("begins with neither http:// nor https://")
	}
	r := roster{scheme: scheme}
	for entry := range strings.SplitSeq(entries, ",") {
		entry = strings.TrimPrefix(strings.TrimSpace(entry), scheme+"://")
		if strings.Contains(entry, "://") {
			return refuse("mixes schemes")
		}
		address, ok := canonicalAddress(strings.TrimSuffix(entry, "/"))
		if !ok {
			return refuse("has " + strconv.Quote(entry) + ", which is not HOST:PORT")
		}
		if !slices.Contains(r.addresses, address) {
			r.addresses = append(r.addresses, address)
		}
	}
	return r, nil
}

// canonicalAddress gives HOST:PORT one spelling, so that two can be compared as text.
func canonicalAddress(text string) (string, bool) {
	host, portText, err := net.SplitHostPort(strings.ToLower(text))
	if err != nil {
		return "", false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", false
	}
	if strings.HasPrefix(text, "[") {
		ip, err := netip.ParseAddr(host)
		if err != nil || !ip.Is6() || ip.Zone() != "" {
			return "", false
		}
		host = ip.String()
	} else if host == "" || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-._") != "" {
		return "", false
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), true
}
