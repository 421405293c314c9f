# Evaluation for Perl: text and data processing. A markup converter, an interpreter, a search index, CSV and graphs.
# miniperl has no modules, so this uses the core language only.
my $seed = 42;

sub draw_number {
    $seed = $seed * 48271 % 2147483647;
    return $seed % $_[0];
}

my @syllables = qw(ka lo mi ne su tra vo zen ing ed);
my @vocabulary = map { $syllables[$_ % 10] . $syllables[$_ / 10 % 10] . ($_ > 99 ? $syllables[draw_number(10)] : '') } 0 .. 399;

sub generate_sentence {
    my @words;
    push @words, $vocabulary[draw_number(1 + draw_number(400))] for 0 .. 4 + draw_number(9);
    $words[1] = "*$words[1]*" unless draw_number(3);
    $words[3] = "[$words[3]](/$words[0])" unless draw_number(4);
    return ucfirst "@words.";
}

sub convert_markup {
    my @blocks;
    foreach my $paragraph (@_) {
        local $_ = $paragraph;
        s{\*([^*]+)\*}{<em>$1</em>}g;
        s{\[(.*?)\]\((.*?)\)}{<a href="$2">\u$1</a>}g;
        s/(.{30,60}) /$1\n/g;
        push @blocks, /^(Ka|Lo|Mi)/ ? '<h1>' . uc() . '</h1>' : "<p>$_</p>";
    }
    return join "\n", @blocks;
}

sub search_documents {
    my (%postings, %scores);
    for my $id (0 .. $#_) {
        my $text = lc $_[$id];
        while ($text =~ /([a-z]+)/g) {
            my $term = $1;
            $term =~ s/(?:ing|ed)$//;
            $postings{$term}{$id}++;
        }
    }
    for my $term (grep { defined $postings{$_} } @vocabulary[0 .. 79]) {
        my $weight = log(@_ / keys %{ $postings{$term} });
        while (my ($id, $count) = each %{ $postings{$term} }) { $scores{$id} += int(100 * $count * $weight) }
        delete $postings{$term};
    }
    return join ',', (sort { $scores{$b} <=> $scores{$a} or $a <=> $b } keys %scores)[0 .. 9];
}

package Literal { sub evaluate { return $_[0]{value} } }
package Variable { sub evaluate { my ($self, $scope) = @_; return $scope->{ $self->{name} } } }

package Operation {
    my %operators = ('+' => sub { $_[0] + $_[1] }, '-' => sub { $_[0] - $_[1] }, '*' => sub { $_[0] * $_[1] % 1009 });

    sub evaluate {
        my ($self, $scope) = @_;
        return $operators{ $self->{operator} }->(map { $_->evaluate($scope) } @{ $self->{operands} });
    }
}

sub generate_formula {
    my $depth = shift;
    return draw_number(2) ? draw_number(99) : ('x', 'y')[draw_number(2)] if $depth == 0;
    return sprintf '(%s %s %s)', generate_formula($depth - 1), substr('+-*', draw_number(3), 1), generate_formula($depth - 1);
}

sub parse_formula {
    my $tokens = shift;
    my $token = shift @$tokens;
    return bless { value => $token }, 'Literal' if $token =~ /^[0-9]/;
    return bless { name => $token }, 'Variable' if $token ne '(';
    my ($left, $operator, $right) = (parse_formula($tokens), shift @$tokens, parse_formula($tokens));
    shift @$tokens;
    return bless { operator => $operator, operands => [$left, $right] }, 'Operation';
}

sub interpret_formulas {
    my $sum = 0;
    for (1 .. 8) {
        my $tree = parse_formula([ generate_formula(5) =~ /\d+|\S/g ]);
        $sum += $tree->evaluate({ x => $_, y => $sum % 7 }) for 1 .. 10;
    }
    return $sum;
}

sub summarize_table {
    my @rows = map { join ',', $_, qq{"$vocabulary[draw_number(25)]"}, draw_number(50), draw_number(9999) / 100 } 1 .. 600;
    my %groups;
    foreach my $row (@rows) {
        my %record;
        @record{qw(id product quantity price)} = split /,/, $row;
        $record{product} =~ tr/"//d;
        push @{ $groups{ $record{product} } }, \%record if $record{quantity} > 2;
    }
    my $summary;
    for my $product (sort keys %groups) {
        my $revenue = 0;
        $revenue += $_->{quantity} * $_->{price} for @{ $groups{$product} };
        my $amount = reverse sprintf '%.2f', $revenue;
        $amount =~ s/(\d{3})(?=\d)/$1,/g;
        $summary .= $product . '.' x (20 - length $product) . reverse($amount) . "\n";
    }
    return $summary;
}

sub traverse_graph {
    my %edges = map { ("n$_" => [ map { 'n' . draw_number(400) } 1 .. 3 ]) } 0 .. 399;
    my %distances = (n0 => 0);
    my @pending = ('n0');
    my $total = 0;
    while (defined(my $node = shift @pending)) {
        for my $successor (@{ $edges{$node} }) {
            next if exists $distances{$successor};
            $total += $distances{$successor} = $distances{$node} + 1;
            push @pending, $successor;
        }
    }
    return $total;
}

my $digest = 0;
for (1 .. $ARGV[0]) {
    my @documents = map { join ' ', map { generate_sentence() } 1 .. 3 } 1 .. 100;
    for my $result (convert_markup(@documents), search_documents(@documents), interpret_formulas(), summarize_table(),
                    traverse_graph()) {
        $digest = ($digest * 33 + unpack '%32C*', $result) % 999999937;
    }
}
print "$digest\n";
