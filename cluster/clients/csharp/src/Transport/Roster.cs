using System.Globalization;
using System.Net;
using System.Net.Sockets;

namespace Barelog.Client.Transport;

/// <summary>The nodes that the user named.</summary>
internal sealed record Roster(bool UsesTls, IReadOnlyList<Address> Addresses)
{
    public static Roster Parse(string roster)
    {
        ArgumentNullException.ThrowIfNull(roster);
        if (roster.Contains('@', StringComparison.Ordinal))
        {
            throw Invalid("takes no user or password");
        }

        var entries = roster.Split(',', StringSplitOptions.TrimEntries);
        var usesTls = entries[0].StartsWith("https://", StringComparison.OrdinalIgnoreCase);
        var scheme = usesTls ? "https://" : "http://";
        if (!entries[0].StartsWith(scheme, StringComparison.OrdinalIgnoreCase))
        {
            throw Invalid("begins with neither http:// nor https://");
        }

        return new(usesTls, entries.Select(ParseEntry).Distinct().ToArray());

        Address ParseEntry(string entry)
        {
            var node = entry.StartsWith(scheme, StringComparison.OrdinalIgnoreCase) ? entry[scheme.Length..] : entry;
            return node.Contains("://", StringComparison.Ordinal)
                ? throw Invalid("mixes schemes")
                : Address.TryParse(node.EndsWith('/') ? node[..^1] : node) ?? throw Invalid($"has \"{node}\", which is not HOST:PORT");
        }

        ArgumentException Invalid(string why) =>
            new($"The roster {why}. Write it like http://HOST:PORT,HOST:PORT or https://HOST:PORT.", nameof(roster));
    }
}

/// <summary><c>HOST:PORT</c> in one spelling, so that two can be compared. An IPv6 host has no brackets.</summary>
internal sealed record Address(string Host, int Port)
{
    public static Address? TryParse(string text)
    {
        var colon = text.LastIndexOf(':');
        if (colon < 0 || !ushort.TryParse(text.AsSpan(colon + 1), NumberStyles.None, CultureInfo.InvariantCulture, out var port) || port == 0)
        {
            return null;
        }

        var host = text[..colon];
        if (host is ['[', .. var inner, ']'])
        {
            return IPAddress.TryParse(inner, out var ip) && ip.AddressFamily is AddressFamily.InterNetworkV6 ? new(ip.ToString(), port) : null;
        }

        var isHost = host.All(letter => char.IsAsciiLetterOrDigit(letter) || letter is '-' or '.' or '_')
            && Uri.TryCreate($"http://{host}/", UriKind.Absolute, out _);
        return isHost ? new(host.ToLowerInvariant(), port) : null;
    }

    public override string ToString() => Host.Contains(':', StringComparison.Ordinal) ? $"[{Host}]:{Port}" : $"{Host}:{Port}";
}
