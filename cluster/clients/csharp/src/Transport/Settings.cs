using System.Net.Security;
using System.Security.Cryptography.X509Certificates;

namespace Barelog.Client.Transport;

/// <summary>A checked copy of the options that all connections share.</summary>
internal sealed class Settings
{
    private readonly X509Certificate2[]? _roots;

    public Settings(bool usesTls, BarelogClientOptions options)
    {
        if (options.Token is { } token && (token.Length == 0 || token != token.Trim() || token.Any(char.IsControl)))
        {
            throw new ArgumentException("A token is one line of text, with no spaces at its ends, and not empty.", nameof(options));
        }

        if (options.TrustedRoots is { Count: 0 })
        {
            throw new ArgumentException("TrustedRoots has no certificate. Add one, or use null for the system's roots.", nameof(options));
        }

        if (options.TrustedRoots is not null && !usesTls)
        {
            throw new ArgumentException("TrustedRoots is set, but http:// has no TLS. Use https://.", nameof(options));
        }

        _roots = options.TrustedRoots?.Select(root => new X509Certificate2(root)).ToArray();
        UsesTls = usesTls;
        Authorization = options.Token is null ? null : $"Bearer {options.Token}";
        AttemptTimeout = Clock.Limit(options.AttemptTimeout);
        ConnectTimeout = Clock.Limit(options.ConnectTimeout);
    }

    public bool UsesTls { get; }

    public string? Authorization { get; }

    public TimeSpan AttemptTimeout { get; }

    public TimeSpan ConnectTimeout { get; }

    /// <summary>Whoever gives a slow link more time for answers needs more for pings too.</summary>
    public TimeSpan PingTimeout => Clock.Max(TimeSpan.FromSeconds(4), 2 * Clock.Max(AttemptTimeout, ConnectTimeout));

    public SslClientAuthenticationOptions CreateSslOptions()
    {
        if (!UsesTls)
        {
            return new();
        }

        // Downloads and revocation checks would go to hosts outside the roster.
        var policy = new X509ChainPolicy { DisableCertificateDownloads = true, RevocationMode = X509RevocationMode.NoCheck };
        if (_roots is not null)
        {
            policy.TrustMode = X509ChainTrustMode.CustomRootTrust;
            policy.CustomTrustStore.AddRange(_roots);
        }

        return new() { CertificateChainPolicy = policy };
    }
}
