// Runs every public method of every class whose name ends in "Tests". The SDK ships no test framework.

using System.Reflection;

var tests = Assembly.GetExecutingAssembly().GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
    .ToArray();
var failures = 0;
foreach (var test in tests)
{
    try
    {
        await Task.Run(() => test.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null) as Task ?? Task.CompletedTask)
            .WaitAsync(TimeSpan.FromSeconds(60));
    }
    catch (Exception error)
    {
        failures++;
        Console.WriteLine($"{test.DeclaringType?.Name}.{test.Name} failed: {error}");
    }
}

Console.WriteLine($"{tests.Length - failures} passed, {failures} failed");
return failures == 0 && tests.Length > 0 ? 0 : 1;
